"""An ONVIF device, written from the Core, Media and Media2 specifications and WS-Discovery.

It shares no code with the library that oddframe uses, and is strict about namespaces.
"""

import hashlib
import socket
import struct
from base64 import b64decode, b64encode
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Event, Thread
from urllib.parse import quote
from urllib.request import parse_http_list, parse_keqv_list
from uuid import NAMESPACE_URL, uuid4, uuid5
from xml.etree import ElementTree
from xml.sax.saxutils import escape

_WSS = "http://docs.oasis-open.org/wss/2004/01/oasis-200401-wss"
NS = {
    "s": "http://www.w3.org/2003/05/soap-envelope",
    "a": "http://schemas.xmlsoap.org/ws/2004/08/addressing",
    "d": "http://schemas.xmlsoap.org/ws/2005/04/discovery",
    "dn": "http://www.onvif.org/ver10/network/wsdl",
    "tds": "http://www.onvif.org/ver10/device/wsdl",
    "trt": "http://www.onvif.org/ver10/media/wsdl",
    "tr2": "http://www.onvif.org/ver20/media/wsdl",
    "tt": "http://www.onvif.org/ver10/schema",
    "ter": "http://www.onvif.org/ver10/error",
    "wsse": f"{_WSS}-wssecurity-secext-1.0.xsd",
    "wsu": f"{_WSS}-wssecurity-utility-1.0.xsd",
}
PATHS = {"tds": "/onvif/device_service", "trt": "/onvif/Media", "tr2": "/onvif/Media2"}
USERNAME, PASSWORD = "installer", "p@ss/<hunter2>&"
PRE_AUTH = {"GetSystemDateAndTime", "GetServices", "GetCapabilities"}
GROUP = "239.255.255.250"


def tag(name, *content, **attributes):
    given = "".join(f' {key}="{value}"' for key, value in attributes.items())
    return f"<{name}{given}>{''.join(map(str, content))}</{name}>"


def tt(**values):
    return "".join(tag(f"tt:{name}", value) for name, value in values.items())


def envelope(body, header=""):
    names = {f"xmlns:{prefix}": uri for prefix, uri in NS.items()}
    whole = tag("s:Envelope", tag("s:Header", header), tag("s:Body", body), **names)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{whole}'.encode()


def fault(code):
    codes = tag("s:Value", "s:Sender"), tag("s:Subcode", tag("s:Value", f"ter:{code}"))
    reason = tag("s:Reason", tag("s:Text", "Fehler", **{"xml:lang": "de"}))
    return 400, {}, envelope(tag("s:Fault", tag("s:Code", *codes), reason))


@dataclass
class Profile:
    """With no `uri`, asking for it is a fault."""

    uri: str
    width: int = 640
    height: int = 360
    fps: int = 15
    encoding: str = "H264"
    source: str = "VideoSourceConfig"


@dataclass
class Device:
    """`auth` is "wsse", "digest", "both" (at once), "basic" (which takes WS-Security) or "none".

    `claims` is the host and port that it names as its own. `replies` replaces the answer to a
    call, by its name, with a (status, headers, body) or a function that gives one.
    """

    profiles: list[Profile]
    name: str = "IPC"
    host: str = "127.0.0.1"
    port: int = 0
    password: str = PASSWORD
    auth: str = "wsse"
    services: tuple[str, ...] = ("tds", "trt", "tr2")
    types: tuple[str, ...] = ("dn:NetworkVideoTransmitter", "tds:Device")
    clock_ahead_s: float = 0
    claims: str = ""
    replies: dict = field(default_factory=dict)
    requests: list[str] = field(default_factory=list)
    failed_logins: int = 0
    # The specification has a device refuse a repeated nonce, but `onvif-util` repeats its own.
    refuses_replays: bool = True
    nonces: set[str] = field(default_factory=set)

    @property
    def address(self):
        return f"{self.host}:{self.port}"

    def now(self):
        return datetime.now(UTC) + timedelta(seconds=self.clock_ahead_s)

    def xaddr(self, service):
        return f"http://{self.claims or self.address}{PATHS[service]}"

    def scopes(self):
        values = "type/video_encoder", "Profile/Streaming", "hardware/M1", f"name/{self.name}"
        return [f"onvif://www.onvif.org/{quote(value)}" for value in values]

    def probe_match(self, probe):
        """None unless it has every type that the probe names."""
        root = ElementTree.fromstring(probe)
        wanted = {name.split(":")[-1] for name in root.findtext(".//d:Types", "", NS).split()}
        if not wanted <= {name.split(":")[-1] for name in self.types}:
            return None
        match = (
            tag("a:EndpointReference", tag("a:Address", uuid5(NAMESPACE_URL, self.address).urn)),
            tag("d:Types", " ".join(self.types)),
            tag("d:Scopes", " ".join(self.scopes())),
            tag("d:XAddrs", self.xaddr("tds")),
            tag("d:MetadataVersion", 1),
        )
        header = (
            tag("a:MessageID", uuid4().urn)
            + tag("a:RelatesTo", root.findtext(".//a:MessageID", "", NS))
            + tag("a:To", f"{NS['a']}/role/anonymous")
            + tag("a:Action", f"{NS['d']}/ProbeMatches")
        )
        return envelope(tag("d:ProbeMatches", tag("d:ProbeMatch", *match)), header)

    def answer(self, path, headers, body):
        self.requests.append(f"{headers}{body.decode()}")
        root = ElementTree.fromstring(body)
        call = root.find("s:Body", NS)[0]
        namespace, _, name = call.tag[1:].partition("}")
        if reply := self.replies.get(name):
            return reply() if callable(reply) else reply
        service = next((each for each in self.services if NS[each] == namespace), None)
        if service is None or PATHS[service] != path or not hasattr(self, name):
            return fault("ActionNotSupported")
        token = root.find("s:Header/wsse:Security/wsse:UsernameToken", NS)
        if not self._admits(name, headers.get("Authorization"), token):
            if self.auth == "wsse":
                return fault("NotAuthorized")
            scheme = "Basic" if self.auth == "basic" else "Digest"
            challenge = f'{scheme} realm="device", qop="auth", nonce="{uuid4().hex}"'
            return 401, {"WWW-Authenticate": challenge}, b""
        if self.auth == "both" and not self._admits(name, None, token):
            return fault("NotAuthorized")
        content = getattr(self, name)(service, call)
        if content is None:
            return fault("InvalidArgVal")
        return 200, {}, envelope(tag(f"{service}:{name}Response", content))

    def _admits(self, name, authorization, token):
        if self.auth == "none" or (token is None and not authorization):
            return self.auth == "none" or name in PRE_AUTH
        good = self._digest_holds(authorization) if authorization else self._token_holds(token)
        good = good and (bool(authorization) or self.auth != "digest")
        self.failed_logins += not good
        return good

    def _token_holds(self, token):
        username, digest, nonce, created = (
            token.findtext(name, "", NS)
            for name in ("wsse:Username", "wsse:Password", "wsse:Nonce", "wsu:Created")
        )
        expected = hashlib.sha1(b64decode(nonce) + (created + self.password).encode()).digest()
        # Wider than a real device's 5 s, for a loaded machine.
        recent = abs(datetime.fromisoformat(created) - self.now()) < timedelta(seconds=60)
        replayed = self.refuses_replays and nonce in self.nonces
        self.nonces.add(nonce)
        right = (username, digest) == (USERNAME, b64encode(expected).decode())
        return right and recent and not replayed

    def _digest_holds(self, authorization):
        def md5(*parts):
            return hashlib.md5(":".join(parts).encode()).hexdigest()

        if not authorization.startswith("Digest "):
            return False
        given = parse_keqv_list(parse_http_list(authorization.removeprefix("Digest ")))
        secret, request = md5(USERNAME, "device", self.password), md5("POST", given["uri"])
        counted = (given[key] for key in ("nonce", "nc", "cnonce", "qop"))
        return given["response"] == md5(secret, *counted, request)

    def GetSystemDateAndTime(self, *_):
        now = self.now()
        utc = tt(
            Time=tt(Hour=now.hour, Minute=now.minute, Second=now.second),
            Date=tt(Year=now.year, Month=now.month, Day=now.day),
        )
        setup = tt(DateTimeType="Manual", DaylightSavings="false", TimeZone=tt(TZ="UTC0"))
        return tag("tds:SystemDateAndTime", setup, tt(UTCDateTime=utc))

    def GetServices(self, *_):
        version = tag("tds:Version", tt(Major=2, Minor=60))
        return "".join(
            tag(
                "tds:Service", tag("tds:Namespace", NS[s]), tag("tds:XAddr", self.xaddr(s)), version
            )
            for s in self.services
        )

    def GetCapabilities(self, *_):
        media = tt(XAddr=self.xaddr("trt"), StreamingCapabilities=tt(RTP_RTSP_TCP="true"))
        return tag("tds:Capabilities", tt(Device=tt(XAddr=self.xaddr("tds")), Media=media))

    def GetDeviceInformation(self, *_):
        facts = {"Manufacturer": "Test", "Model": "M1", "FirmwareVersion": 1, "SerialNumber": 7}
        return "".join(tag(f"tds:{name}", v) for name, v in (facts | {"HardwareId": 1}).items())

    def GetScopes(self, *_):
        return "".join(tag("tds:Scopes", tt(ScopeDef="Fixed", ScopeItem=s)) for s in self.scopes())

    def GetProfiles(self, service, call):
        # Media2 gives no configuration unless their types are asked for.
        whole = service == "trt" or call.findtext("tr2:Type", "", NS) == "All"
        numbers = range(len(self.profiles))
        return "".join(self._profile(f"{service}:Profiles", n, whole) for n in numbers)

    def GetProfile(self, _, call):
        return self._profile("trt:Profile", int(call.findtext("trt:ProfileToken", "", NS)[1:]))

    def _profile(self, element, number, whole=True):
        profile = self.profiles[number]
        key = {"token": f"c{uuid5(NAMESPACE_URL, profile.source).hex[:8]}"}
        source = tt(Name=escape(profile.source), UseCount=2, SourceToken=f"s{key['token']}")
        source += tag("tt:Bounds", x=0, y=0, width=1920, height=1080)
        size = tt(Width=profile.width, Height=profile.height)
        encoder = tt(Name="Encoder", UseCount=1, Encoding=profile.encoding, Resolution=size)
        own = {"token": f"e{number}"}
        if element.startswith("tr2"):
            encoder += tt(RateControl=tt(FrameRateLimit=f"{profile.fps}.0", BitrateLimit=512))
            parts = tag("tr2:VideoSource", source, **key)
            parts += tag("tr2:VideoEncoder", encoder, tt(Quality=3), GovLength=30, **own)
            content = tag("tr2:Name", "Profile") + whole * tag("tr2:Configurations", parts)
        else:
            rate = tt(FrameRateLimit=profile.fps, EncodingInterval=1, BitrateLimit=512)
            encoder += tt(Quality=3, RateControl=rate, H264=tt(GovLength=30, H264Profile="Main"))
            content = tt(Name="Profile") + tag("tt:VideoSourceConfiguration", source, **key)
            # The first Media service has no word for H.265.
            if profile.encoding != "H265":
                content += tag("tt:VideoEncoderConfiguration", encoder, **own)
        return tag(element, content, token=f"p{number}", fixed="true")

    def GetStreamUri(self, service, call):
        uri = escape(self.profiles[int(call.findtext(f"{service}:ProfileToken", "", NS)[1:])].uri)
        if service == "tr2":
            known = call.findtext("tr2:Protocol", "", NS) in ("RTSP", "RtspUnicast")
            return tag("tr2:Uri", uri) if uri and known else None
        known = call.findtext("trt:StreamSetup/tt:Stream", "", NS) == "RTP-Unicast"
        lasting = tt(InvalidAfterConnect="false", InvalidAfterReboot="false", Timeout="PT0S")
        return tag("trt:MediaUri", tt(Uri=uri), lasting) if uri and known else None


@contextmanager
def serving(device):
    """Its web services, which send no multicast."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        wbufsize = -1

        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            status, headers, reply = device.answer(self.path, self.headers, body)
            self.send_response_only(status)
            usual = {
                "Content-Type": "application/soap+xml; charset=utf-8",
                "Content-Length": len(reply),
                "Date": self.date_time_string(device.now().timestamp()),
            }
            for name, value in (usual | headers).items():
                self.send_header(name, value)
            self.end_headers()
            with suppress(OSError):
                self.wfile.write(reply)

    class Server(ThreadingHTTPServer):
        def server_bind(self):
            # The usual one looks its own name up in DNS.
            self.socket.bind(self.server_address)

    with Server((device.host, device.port), Handler) as server:
        device.port = server.socket.getsockname()[1]
        Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield device
        finally:
            server.shutdown()


@contextmanager
def discoverable(devices):
    """Each answers probes from its own address. Gives the probes. Only for `in_namespace`."""
    probes, stop = [], Event()

    def answer():
        while not stop.is_set():
            with suppress(TimeoutError):
                probe, sender = listener.recvfrom(65535)
                probes.append(probe)
                for device in devices:
                    if reply := device.probe_match(probe):
                        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as own:
                            own.bind((device.host, 0))
                            own.sendto(reply, sender)

    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as listener:
        listener.bind((GROUP, 3702))
        membership = struct.pack("4s4xi", socket.inet_aton(GROUP), socket.if_nametoindex("far"))
        listener.setsockopt(socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP, membership)
        listener.settimeout(0.05)
        thread = Thread(target=answer, daemon=True)
        thread.start()
        try:
            yield probes
        finally:
            stop.set()
            thread.join()


def camera(host="127.0.0.1", **fields):
    """With a main stream and a sub-stream."""
    streams = [Profile(f"rtsp://{host}/main", 2560, 1440, 25), Profile(f"rtsp://{host}/sub")]
    return Device(streams, host=host, **fields)
