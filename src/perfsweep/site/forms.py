"""Where the deployments' forms are. The site knows no Prefect server, so `serve` and `deploy` leave that in a file."""

import json
from collections.abc import Mapping
from urllib.parse import quote, urlencode

from perfsweep import home, privacy


def save(ui: str, deployment_ids: Mapping[str, str]) -> None:
    """`ui` is the address of Prefect's UI. The ids are by the deployments' names."""
    privacy.close_home()
    home.forms_file().write_text(json.dumps({"ui": ui, "deployments": deployment_ids}), encoding="utf-8")


def address(deployment: str, parameters: str, ui: str = "") -> str | None:
    """`parameters` are JSON, with which Prefect fills the form in. `ui` replaces the address that was saved."""
    try:
        saved = json.loads(home.forms_file().read_text(encoding="utf-8"))
        page = f"{(ui or saved['ui']).rstrip('/')}/v2/deployments/deployment/{saved['deployments'][deployment]}/run"
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return None
    return f"{page}?{urlencode({'parameters': parameters}, quote_via=quote)}" if parameters else page
