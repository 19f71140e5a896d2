import pytest
from starlette.responses import HTMLResponse

from support.api import TOKENS, serving


@pytest.mark.parametrize("named", [True, False])
def test_only_a_named_origin_may_frame_the_console(site, browser, named):
    panel = HTMLResponse("")
    with serving(panel) as (_, port), browser.new_context() as context:
        origin = f"http://127.0.0.1:{port}"
        console = site({"yard": {}}, **({"frame_origins": f"{origin}/"} if named else {}))
        assert context.request.post(
            f"{console.base}api/v1/session", data={"token": TOKENS.admin}
        ).ok
        page = context.new_page()
        page.goto(origin)

        page.set_content(f'<iframe src="{console.base}" width="900" height="600"></iframe>')

        if named:
            page.frames[1].get_by_text("yard").first.wait_for()
        else:
            assert page.frames[1].url.startswith("chrome-error:")


def test_its_own_origin_may_frame_it(site):
    headers = site({}).api.http.get("/").headers

    assert headers["content-security-policy"].endswith("; frame-ancestors 'self'")
    assert headers["x-frame-options"] == "SAMEORIGIN"
