"""Importing cameras, and copying settings to a group. No worker runs to contact a camera."""

from playwright.sync_api import expect

from support.browser import PHONE, press


def choose(page, name, text):
    file = {"name": name, "mimeType": "text/plain", "buffer": text.encode()}
    page.get_by_label("File", exact=True).set_input_files(file)


def test_two_hundred_cameras_are_added_with_one_press(site):
    site = site({})
    page, cameras = site.open("import"), site.api.role.directory
    rows = "".join(f"<b>Door</b> {n};nvr.test;/ch{n};admin;hunter2;7\n" for n in range(200))
    choose(page, "empty.csv", "")
    expect(page.get_by_role("alert")).to_contain_text("no header")
    choose(page, "cameras.csv", f"Name;IP;Path;User;Password;Rack\n{rows}Bad;1.2.3;/1;;;\n")
    expect(page.get_by_text("Columns that are not read: “Rack”")).to_be_visible()
    expect(page.get_by_label("Bad")).to_be_disabled()
    cameras.add("b-door-b-7", {"url": "demo:"})

    press(page, "Add 200 cameras")

    failed = page.get_by_role("listitem").filter(has_text="There is already a camera")
    expect(failed).to_contain_text("<b>Door</b> 7", timeout=120_000)
    expect(page.get_by_role("button", name="Add 1 camera")).to_be_visible()
    assert len(cameras.ids()) == 200
    assert cameras.get("b-door-b-199").camera.password.get_secret_value() == "hunter2"
    assert "hunter2" not in page.content()


def test_a_config_s_variables_are_asked_for(site):
    site = site({})
    page = site.open("import", device=PHONE)
    inputs = "[{path: 'rtsp://admin:{FRIGATE_PASS}@door.test/1'}]"
    choose(page, "config.yml", f"cameras: {{door: {{ffmpeg: {{inputs: {inputs}}}}}}}")

    page.get_by_label("FRIGATE_PASS").fill("p@ss/#")
    press(page, "Use these values")
    press(page, "Add 1 camera")

    page.wait_for_url("**/#/")
    assert site.api.role.directory.get("door").camera.password.get_secret_value() == "p@ss/#"


def test_settings_are_copied_from_the_camera_s_page(site):
    rules = {"wait": {"object": "person", "zone": "gate"}}
    yard = {"prompts": ["smoke"], "zones": {"gate": [0, 0, 1, 1]}, "rules": rules}
    site = site({"yard": yard | {"group": "outside"}, "door": {"group": "outside"}})
    page = site.open("cameras/yard")

    press(page, "Copy settings to a group")
    press(page, "Copy")

    expect(page.get_by_role("dialog")).to_contain_text("“wait” needs a zone “gate”")
    assert site.api.role.directory.get("door").camera.prompts == ("smoke",)
