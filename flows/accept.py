"""Makes regressions the new level, from Prefect's UI."""

from prefect import State, flow
from prefect.states import Completed, Failed

from perfsweep.credentials.blotting import blot
from perfsweep.errors import PerfsweepError
from perfsweep.history import accepting, roster
from perfsweep.history.trend import name_of
from perfsweep.store.database import open_store
from perfsweep.tasks.artifacts import show_history
from perfsweep.tasks.root import rename, root_flow_run, state_message
from perfsweep.wording import listed


@flow(name="accept", persist_result=False)
def accept(series: str = "", everything: bool = False, retire: str = "") -> State[BaseException | None]:
    """Make a regression the new level. The next night's message says so.

    Args:
        series: A series' id as the history shows it, a sweep's name, or a run's id. Separate several with commas.
        everything: Accept every open regression.
        retire: Sweeps that are not to run again, between commas. They leave the site's first page until they do.
    """
    names, to_retire = ([name.strip() for name in each.split(",") if name.strip()] for each in (series, retire))
    with root_flow_run() as root:
        try:
            with open_store() as store:
                if retired := listed([*map(str, roster.retire(store, to_retire))], 20):
                    retired = f"Retired until the next run: {retired}."
                    if not (names or everything):
                        rename(f"retire {listed(to_retire)}")
                        return Completed(message=f"{blot(retired)}\n\n{root.site.morning()}".strip())
                accepted = [*map(name_of, accepting.accept(store, names, everything=everything))]
        except PerfsweepError as error:
            rename("nothing accepted")
            return Failed(data=error, message=state_message(str(error), link=root.site.history()))
        rename(f"accept {listed(accepted)}" if accepted else "nothing accepted")
        show_history(root.site)
    said = f"Accepted as the new level: {'; '.join(accepted)}." if accepted else "No regression is open."
    return Completed(message=blot("\n\n".join(filter(None, [said, retired, root.site.history()]))))
