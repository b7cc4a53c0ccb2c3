import json

import pytest
from websockets.sync.client import connect

from helpers import Server

FOREIGN = "https://elsewhere.example"


def greeting(server, **options):
    with connect(f"{server.ws_url}/forecast?model=duffing", **options) as session:
        return json.loads(session.recv())


@pytest.mark.parametrize("path", ["/models", "/openapi.json", "/v2/models/english", "/"])
@pytest.mark.parametrize(
    ("headers", "code"),
    [
        ({"origin": FOREIGN}, "foreign_origin"),
        ({"origin": "null"}, "foreign_origin"),
        ({"origin": "http://127.0.0.1:1"}, "foreign_origin"),
        ({"host": "elsewhere.example"}, "foreign_host"),
        (
            {"host": "localhost.elsewhere.example", "origin": "http://localhost.elsewhere.example"},
            "foreign_host",
        ),
    ],
)
def test_other_sites_are_refused(server, path, headers, code):
    response = server.http.get(path, headers=headers)
    assert (response.status_code, response.json()["code"]) == (403, code)


@pytest.mark.parametrize(
    "host", ["localhost:8000", "LOCALHOST", "[::1]:9", "192.0.2.7:8000", "app.localhost"]
)
def test_its_own_pages_are_answered_by_any_local_name_or_address(server, host):
    assert server.http.get("/models", headers={"host": host, "origin": f"http://{host}"}).status_code == 200


def test_a_session_needs_the_servers_own_origin(server):
    assert greeting(server, origin=FOREIGN)["code"] == "foreign_origin"
    assert greeting(server, origin=server.url)["type"] == "ready"


def test_settings_allow_named_origins_and_hosts():
    with Server("--allowed-origins", f"http://a.example,{FOREIGN}/", "--allowed-hosts", "Rig") as server:
        asking = {"origin": FOREIGN, "access-control-request-method": "POST"}
        preflight = server.http.options(
            "/classify", headers=asking | {"access-control-request-headers": "authorization"}
        )
        answer = server.http.get("/models", headers={"origin": FOREIGN, "host": "rig:8000"})
        for response in (preflight, answer):
            assert (response.status_code, response.headers["access-control-allow-origin"]) == (200, FOREIGN)
        assert greeting(server, origin=FOREIGN)["type"] == "ready"
        assert server.http.get("/models", headers={"origin": "http://b.example"}).status_code == 403
        assert server.http.get("/models", headers={"host": "rig2"}).status_code == 403


def test_with_a_key_nothing_about_the_models_is_public():
    with Server(env={"UNDULA_API_KEY": "key"}) as server:
        keyed = {"authorization": "Bearer key", "host": "any.example"}
        models = server.http.get("/models", headers=keyed).json()["models"]
        described, public = (
            server.http.get("/openapi.json", headers=headers).text for headers in (keyed, {})
        )
        for model in models:
            assert f'"model":"{model["name"]}"' in described
            assert f'"model":"{model["name"]}"' not in public and model["version"] not in public
        assert "duffing" not in public and '"example' not in public.replace('"examples":{}', "")
