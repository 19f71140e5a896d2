"""Debian's Firefox, which Playwright cannot drive: a page on loopback reports back instead."""

import ctypes.util
import json
import os
import shutil
import signal
import subprocess
from contextlib import suppress

import pytest
from fastapi import FastAPI, Request
from fastapi.staticfiles import StaticFiles

from support.api import serving
from support.programs import wait_for

OFF = [
    "app.normandy.enabled",
    "app.shield.optoutstudies.enabled",
    "app.update.auto",
    "browser.aboutwelcome.enabled",
    "browser.newtabpage.enabled",
    "browser.preonboarding.enabled",
    "browser.region.update.enabled",
    "browser.safebrowsing.blockedURIs.enabled",
    "browser.safebrowsing.downloads.enabled",
    "browser.safebrowsing.malware.enabled",
    "browser.safebrowsing.phishing.enabled",
    "browser.search.update",
    "browser.shell.checkDefaultBrowser",
    "browser.topsites.contile.enabled",
    "datareporting.healthreport.uploadEnabled",
    "datareporting.policy.dataSubmissionEnabled",
    "datareporting.usage.uploadEnabled",
    "dom.push.connection.enabled",
    "extensions.blocklist.enabled",
    "extensions.getAddons.cache.enabled",
    "extensions.systemAddon.update.enabled",
    "extensions.update.enabled",
    "media.gmp-manager.updateEnabled",
    "media.gmp-provider.enabled",
    "media.peerconnection.enabled",
    "messaging-system.rsexperimentloader.enabled",
    "network.captive-portal-service.enabled",
    "network.connectivity-service.enabled",
    "network.prefetch-next",
    "network.proxy.allow_bypass",
    "network.proxy.failover_direct",
    "toolkit.telemetry.enabled",
]


def _prefs(port):
    """Whatever it still wants from outside goes to the page's own server, which has none of it."""
    return dict.fromkeys(OFF, False) | {
        "browser.region.network.url": "",
        "browser.startup.homepage_override.mstone": "ignore",
        "network.trr.mode": 5,
        "services.settings.server": "data:,#remote-settings-dummy/v1",
        "network.proxy.type": 1,
        "network.proxy.http": "127.0.0.1",
        "network.proxy.http_port": port,
        "network.proxy.ssl": "127.0.0.1",
        "network.proxy.ssl_port": port,
    }


def in_firefox(folder, function, calls):
    """What an async JavaScript function returns for each call. It can fetch files of `folder`."""
    program = shutil.which("firefox-esr") or shutil.which("firefox")
    if program is None or ctypes.util.find_library("avcodec") is None:
        pytest.skip("needs firefox-esr on PATH, and the system's libavcodec for H.264")
    (folder / "index.html").write_text(
        f"""<!doctype html><body><script type="module">
        const results = [];
        for (const call of {json.dumps(calls)})
          results.push(await ({function})(call).catch(String));
        fetch("/results", {{method: "POST", body: JSON.stringify(results)}});
        </script>"""
    )
    app, results = FastAPI(), []

    @app.post("/results")
    async def report(request: Request):
        results.extend(await request.json())

    app.mount("/", StaticFiles(directory=folder, html=True))
    with serving(app) as (_, port):
        (profile := folder / "profile").mkdir()
        lines = (f'user_pref("{k}", {json.dumps(v)});\n' for k, v in _prefs(port).items())
        (profile / "user.js").write_text("".join(lines))
        url = f"http://127.0.0.1:{port}/"
        command = [program, "--headless", "--no-remote", "--profile", profile, url]
        # With this it exits rather than connect to another machine.
        own = {"MOZ_DISABLE_NONLOCAL_CONNECTIONS": "1", "MOZ_CRASHREPORTER_DISABLE": "1"}
        environment = {"PATH": os.environ["PATH"], "HOME": str(profile), **own}
        with subprocess.Popen(command, env=environment, start_new_session=True) as browser:
            try:
                wait_for(lambda: results or browser.poll() is not None, 200)
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(browser.pid, signal.SIGKILL)
    assert results, f"Firefox exited with {browser.returncode}"
    return results
