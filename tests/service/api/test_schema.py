"""schemathesis on the OpenAPI document. Set FUZZ_EXAMPLES for a longer, unseeded run."""

import os

import requests
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode

from support.api import AUTH
from support.site import furnished_api

EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", 0))
# These would connect to whatever address was generated. With no ingest role, no other does.
OUTGOING = ["probe", "test_receiver"]
# These would too, or send a probe onto this machine's network.
DISCOVERY = "/api/v1/discovery/"


def test_no_generated_request_gets_a_server_error(tmp_path, monkeypatch):
    statuses, faults = set(), {}
    with furnished_api(tmp_path) as api, requests.Session() as session:
        session.trust_env = False
        # With no worker to read a new sentence, a search would rightly answer 503.
        described = api.role.search.searcher.described
        monkeypatch.setattr(
            api.role.search.searcher, "described", lambda _, among: described("box", among)
        )
        schema = schemathesis.openapi.from_dict(api.get("/openapi.json"))
        operations = [each.ok() for each in schema.get_all_operations()]
        kept = [each for each in operations if each.definition.raw["operationId"] not in OUTGOING]
        assert len(kept) == len(operations) - len(OUTGOING)
        kept = [each for each in kept if not each.path.startswith(DISCOVERY)]

        def send(case, real):
            if isinstance(case.body, dict) and "url" in case.body:
                case.body["url"] = "demo:"
            if real and "id" in (case.path_parameters or {}):
                case.path_parameters["id"] = "yard-alert" if "/alerts/" in case.path else "yard"
            # A copy: schemathesis adds to it, and its headers would spoil a websocket's handshake.
            reply = case.call(str(api.http.base_url), session, dict(AUTH), allow_redirects=False)
            statuses.add(reply.status_code)
            if reply.status_code >= 500:
                faults[case.operation.label] = (reply.text, case.as_curl_command())

        for operation in kept:
            modes = GenerationMode if EXAMPLES else [GenerationMode.POSITIVE]
            cases = st.one_of([operation.as_strategy(generation_mode=mode) for mode in modes])
            settings(
                max_examples=EXAMPLES or 3,
                derandomize=not EXAMPLES,
                database=None,
                deadline=None,
                phases=[Phase.generate],
                suppress_health_check=list(HealthCheck),
            )(given(cases, st.booleans())(send))()

    assert faults == {}
    assert statuses >= {200, 404, 422}
