"""A table of cameras, as people type it and spreadsheets save it."""

import csv
import datetime
import io
import random
import zipfile
from urllib.parse import quote

import pytest
from openpyxl import Workbook

from oddframe.models.core.errors import UserError
from oddframe.service.importing.files import read_cameras

ROWS = [
    ["name", "address", "port", "path", "user", "password", "group"],
    ["Front door", "192.168.100.120", "554", "/Streaming/Channels/102", "admin", "007", "outside"],
    ["Café, till", "nvr.test", "8554", "/cam?channel=2", "admin", 'p@ss/#?%41 $x,;"', "outside"],
]
MEANT = [
    ("Front door", "rtsp://admin:007@192.168.100.120/Streaming/Channels/102", "outside"),
    (
        "Café, till",
        "rtsp://admin:p%40ss%2F%23%3F%2541%20$x,;%22@nvr.test:8554/cam?channel=2",
        "outside",
    ),
]


def text_of(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def workbook(rows, edit=lambda sheet: None):
    book, data = Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    edit(book.active)
    book.save(data)
    return data.getvalue()


def read(content, name="cameras.csv"):
    return read_cameras(content.encode() if isinstance(content, str) else content, name)


def meaning(content):
    return [
        each.problem or (each.name, each.source().target, each.settings.get("group"))
        for each in read(content).cameras
    ]


def headed(header):
    return text_of([header.split(","), *ROWS[1:]])


def as_excel_takes_it(sheet):
    sheet["B2"], sheet["C2"], sheet["C3"], sheet["F2"] = 192168100120, 554, 8554.0, 7
    sheet["F2"].number_format = "000"
    sheet.merge_cells("E2:E3")
    sheet.merge_cells("G2:G3")
    sheet["D2"] = f"{ROWS[1][3]}_x000D_\n"
    sheet.parent.create_sheet("Read me", 0).append(["Ask for the key at reception"])
    old = sheet.parent.create_sheet("Last year")
    old.append(["name", "url"])
    old.append(["Gone", "rtsp://gone.test/1"])
    old.sheet_state = "hidden"


CLEAN = text_of(ROWS)
VARIANTS = {
    "clean": CLEAN,
    "bom and sep": "\ufeffsep=;\r\n" + text_of(ROWS, delimiter=";"),
    "unicode text": text_of(ROWS, delimiter="\t").encode("utf-16"),
    "pipes and old mac": text_of(ROWS, delimiter="|", lineterminator="\r"),
    "title": "Cameras\nAddress:,1 High Street\nName:,Shop\n,,,\n" + CLEAN + ",,,\n\nTotal,2\n",
    "title that passes for a header": "Name,Shop,Address,1 High Street\n" + CLEAN,
    "english": headed("Camera Name,IP Address,RTSP Port,Stream Path,User Name,PWD,Group (arming)"),
    "german": headed("Bezeichnung,IP-Adresse,Port,Pfad,Benutzer,Kennwort,Gruppe"),
    "german with rtsp": headed(
        "Kameraname,IP-Adresse,RTSP-Port,RTSP-Pfad,Benutzer,Passwort,Gruppe"
    ),
    "with a subnet": CLEAN.replace(".120", ".120/24"),
    "path called stream": headed("CAMERA,HOST,PORT,STREAM,LOGIN,PASS,GROUP"),
    "empty margin": text_of([["", *row, ""] for row in ROWS]),
    "trailing separators": CLEAN.replace("outside", "outside,"),
    "spaces": text_of([[f" {cell}\xa0" for cell in row] for row in ROWS]),
    "guarded zeros": CLEAN.replace("007", '="007"'),
    "formatted ports": CLEAN.replace(",554", ",554.00").replace("8554", '"8,554"'),
    "no slash": CLEAN.replace(",/", ","),
    "web link and web port": CLEAN.replace("192.168.100.120", "http://192.168.100.120/"),
    "group in capitals": "Outside".join(CLEAN.rsplit("outside", 1)),
    "full-width letters": CLEAN.replace("8554", "\uff18554").replace("admin", "\uff41dmin"),
    "twice": CLEAN + CLEAN,
    "numbered and placed": text_of(
        [["Camera", "Location", "HTTP port", *ROWS[0]], *(["1", "x", "80", *r] for r in ROWS[1:])]
    ),
    "whole urls": text_of(
        [["Name", "Main stream", "URL (sub)", "Group"], *([n, "rtsp://x/1", *r] for n, *r in MEANT)]
    ),
    "xlsx": workbook([["Cameras"], [], *ROWS]),
    "xlsx with numbers and merged cells": workbook(ROWS, as_excel_takes_it),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_variant_gives_the_clean_result(variant):
    assert meaning(VARIANTS[variant]) == MEANT


def test_any_password_arrives_whole_with_any_separator():
    dice = random.Random(17)
    for _ in range(300):
        password = (
            "a" + "".join(dice.choices(",;\t|\"' =#@/%$:{}\\é0", k=6)).replace("\t", "") + "z"
        )
        rows = [ROWS[0], [*ROWS[1][:5], password, "g"]]
        (camera,) = read(text_of(rows, delimiter=dice.choice(",;\t|"))).cameras
        assert f":{quote(password, '!$&' + chr(39) + '()*+,;=')}@" in camera.source().target


@pytest.mark.parametrize(
    ("text", "url"),
    [
        ("rtsp://a.test/1\n", "rtsp://a.test/1"),
        ("ip,path\n010.000.001.020,live", "rtsp://10.0.1.20/live"),
        ("ip,path\nfd00::1,live", "rtsp://[fd00::1]/live"),
        ("ip,port,path\na.test,80,video.mjpg", "http://a.test/video.mjpg"),
        ("url,port\nrtsp://a.test/1,80", "rtsp://a.test/1"),
        ("url,port\nrtsp://a.test/1,8554", "rtsp://a.test:8554/1"),
        ("url,ip,path\nhttp://a.test,a.test,/live", "rtsp://a.test/live"),
        ("main stream,sub stream\nrtsp://a.test/1,-", "rtsp://a.test/1"),
        ("main stream,sub stream\nrtsp://a.test/1,none", "rtsp://a.test/1"),
        ("ip,stream 1,stream 2\na.test,rtsp://a.test/1,rtsp://a.test/2", "rtsp://a.test/2"),
        ("url,stream\nrtsp://a.test/1,Main", "rtsp://a.test/1"),
        ("ip,stream\na.test,stream2", "rtsp://a.test/stream2"),
        ("ip,path\na.test,:8554/1", "rtsp://a.test:8554/1"),
        ("ip,path\na.test,a.test/1", "rtsp://a.test/1"),
        ("ip\n10.0.1.20/11", "rtsp://10.0.1.20/11"),
        ("address,ip,path\n1 High Street,a.test,1", "rtsp://a.test/1"),
        ("url,enabled\nrtsp://b.test/1,No\nrtsp://a.test/1,yes", "rtsp://a.test/1"),
    ],
)
def test_an_address_is_put_together(text, url):
    assert [each.source().target for each in read(text).cameras] == [url]


def test_what_is_not_read_is_listed():
    imported = read("name,url,Serial no.,\na,rtsp://a.test/1,7,x\nFirst floor\na,rtsp://a.test/1")

    assert imported.notes == [
        "line 3 has no address, so it is not a camera",
        "columns that are not read: `Serial no.`, number 4",
        "line 4 repeats line 2",
    ]


def test_streams_that_differ_only_in_a_hidden_value_are_two():
    assert [
        each.problem for each in read("rtsp://a.test/v?id=1\nrtsp://a.test/v?id=2").cameras
    ] == ["", ""]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("b,b.test,554,/1,admin,hun,ter2,", "more cells"),
        ("b,b.test,hunter2,/1,admin,,", "port is not a number"),
        ("b,192.168.1,554,/1,admin,hunter2,", "four numbers"),
        ("b,DHCP,554,/1,admin,hunter2,", "placeholder"),
        ("b,rtsp://IP:554/1,,,admin,hunter2,", "placeholder"),
        ("b,b.test,554,/1,admin / hunter2,,", "seems to hold the password"),
        ('b,b.test,554,/1,admin,"""",', "password refers to the row above"),
        ("b,b.test,554,/1,Same as above,hunter2,", "username refers to the row above"),
        ("b,,554,/1,admin,hunter2,", "no address"),
        ("b,b.test,554,/1,admin,1.23457E+11,", "changed by the spreadsheet"),
        ("b,b.test,554,/1,admin,********,", "hidden"),
        ("b,rtsp://admin:hun/ter2@b.test/1,,,,,", "ambiguous"),
        ("b,file:///etc/passwd,,,,,", "files and devices"),
        ("b,/dev/video0,,,,,", "host or port"),
        ("b,NVR.test:8554,,/cam?channel=2,,,", "address of line 3"),
    ],
)
def test_a_bad_row_says_why_and_spares_the_others(row, cause):
    *others, problem = meaning(CLEAN + row)

    assert others == MEANT
    assert cause in problem
    assert "ter2" not in problem


@pytest.mark.parametrize("remark", ["sub", "Yes", "2", "640x360/15", "1080p", "H.264", "see NVR"])
def test_a_remark_on_the_stream_is_not_taken_for_its_path(remark):
    assert "neither a URL nor a path" in meaning(f"ip,sub-stream\na.test,{remark}")[0]


def test_a_password_that_became_a_date_is_refused():
    rows = [ROWS[0], [*ROWS[1][:5], datetime.date(2026, 3, 4)]]
    assert "changed by the spreadsheet" in meaning(workbook(rows))[0]


def bomb():
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", b" " * (9 << 20))
    return data.getvalue()


def wide(sheet):
    for line in range(5, 200):
        sheet.cell(line, 16384, "x")


REFUSED = {
    "has no header": "door,10.0.0.1,admin,hunter2",
    "lists no cameras": "name,url\n",
    "CSV UTF-8": CLEAN.encode("cp1252"),
    "both give the password": "url,password,Passwort\nrtsp://a.test/1,a,b",
    "but no password": "url,user/password\nrtsp://a.test/1,a/b",
    "line 2: a quote": 'url,user,password\nrtsp://a.test/1,a,"hunter2\nrtsp://b.test/1,a,b\n',
    "old or protected": b"\xd0\xcf\x11\xe0\xa1\xb1",
    "damaged": workbook(ROWS)[:900],
    "unpacks to over 8 MB": bomb(),
    "2,000,000 cells": workbook(ROWS, wide),
    "1 MB": CLEAN * 9000,
    "1,024 cameras": "".join(f"rtsp://a.test/{n}\n" for n in range(1025)),
    "5,000 rows": "name,url\n" + "x\n" * 5001,
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_bad_file_is_refused_with_its_cause(cause):
    with pytest.raises(UserError, match=cause) as refusal:
        read(REFUSED[cause])
    assert "hunter2" not in str(refusal.value)
