"""A real Chromium, driven by Playwright."""

from contextlib import closing, contextmanager

from tests.servers.programs import apt_program

_OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-proxy-server"]


@contextmanager
def run_chromium():
    from playwright.sync_api import sync_playwright

    program = apt_program("chromium-headless-shell", "chromium-headless-shell")
    with (
        sync_playwright() as playwright,
        closing(playwright.chromium.launch(executable_path=program, args=_OFFLINE)) as browser,
    ):
        yield browser
