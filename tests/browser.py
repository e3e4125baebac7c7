"""Debian's Chromium, from the system or unpacked into the cache, under Playwright."""

import os
from contextlib import ExitStack, contextmanager
from unittest import mock

from playwright.sync_api import sync_playwright

from perfsweep.sandbox import programs

OFFLINE = ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"]
NO_EMULATED_GPU = ["--disable-gpu", "--disable-software-rasterizer"]


@contextmanager
def chromium(folder, **options):
    """A page that reaches only files and loopback."""
    wanted = {"chromium": "chromium", "libatomic.so.1": "libatomic1"}
    found = programs.Programs(programs.provide(wanted, apart="chromium"))
    libraries = [*found.library_folders(), *found.tree.glob("usr/lib/*/pulseaudio")]
    program, env = found.find("chromium"), os.environ | {"LD_LIBRARY_PATH": ":".join(map(str, libraries))}
    if found.tree in program.parents:
        program = found.tree / "usr/lib/chromium/chromium"
        fonts = f"<dir>{found.tree}/usr/share/fonts</dir><dir>/usr/share/fonts</dir><cachedir>{folder}/fonts</cachedir>"
        for family, font in (
            ("sans-serif", "DejaVu Sans"),
            ("monospace", "DejaVu Sans Mono"),
        ):
            fonts += f"<alias><family>{family}</family><prefer><family>{font}</family></prefer></alias>"
        (folder / "fonts.conf").write_text(f"<fontconfig>{fonts}</fontconfig>")
        env["FONTCONFIG_FILE"] = str(folder / "fonts.conf")
    only_here = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    with ExitStack() as stack:
        # Playwright's own Node.js needs libatomic.
        with mock.patch.dict(os.environ, env):
            playwright = stack.enter_context(sync_playwright())
        arguments = [*OFFLINE, *NO_EMULATED_GPU, only_here]
        browser = playwright.chromium.launch(executable_path=program, env=env, args=arguments)
        page = browser.new_page(viewport={"width": 1280, "height": 900}, **options)
        page.set_default_timeout(120_000)
        yield page
        browser.close()
