import pytest

import cotkit
from cotkit.models import redacted_url
from cotkit.models.server import variable_for
from tests.fake_vllm import Raw, Refuses
from tests.models.asking import KEY, ask

HOSTS = {
    "https://api.openai.com/v1": "OPENAI_API_KEY",
    "https://API.OpenAI.com:443/v1": "OPENAI_API_KEY",
    "http://api.openai.com/v1": "VLLM_API_KEY",
    "https://api.openai.com:8443/v1": "VLLM_API_KEY",
    "https://api.openai.com.example.org/v1": "VLLM_API_KEY",
    "https://myapi.openai.com/v1": "VLLM_API_KEY",
    "https://example.org/api.openai.com/v1": "VLLM_API_KEY",
}


@pytest.mark.parametrize(("url", "variable"), HOSTS.items())
def test_which_key_a_host_gets(url, variable):
    assert variable_for(url) == variable


def test_openais_key_reaches_no_other_server(server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    assert ask(cotkit.connect(url=server.url)) == 5
    assert set(server.keys) == {None, "Bearer none"}


def test_a_redirect_is_not_followed(serve, monkeypatch):
    monkeypatch.setenv("VLLM_API_KEY", KEY)
    elsewhere = serve()
    server = serve(lambda body: Raw(b"", 307, {"Location": f"{elsewhere.url}/chat/completions"}))
    with pytest.raises(cotkit.ModelError, match="redirects"):
        ask(cotkit.connect(url=server.url))
    assert elsewhere.keys == []


@pytest.mark.parametrize("status", [400, 503])
def test_an_echoed_key_is_hidden(serve, monkeypatch, caplog, status):
    monkeypatch.setenv("VLLM_API_KEY", KEY)
    server = serve(lambda body: Refuses(status, f"Who is {KEY}?"), key=KEY)
    with pytest.raises(cotkit.Error, match=r"Who is \[key\]"):
        ask(cotkit.connect(url=server.url))
    assert KEY not in caplog.text


SHOWN = {
    "http://localhost:8000/v1": "http://localhost:8000/v1",
    "http://me:secret@host/v1": "http://host/v1",
    "me:secret@host/v1": "host/v1",
    "http://me:se#cr/et@host/v1": "http://host/v1",
    "http://host/v1?key=secret#more": "http://host/v1",
    "http://host/v1?key=sec@ret": "http://...",
    "mssql+pyodbc://host/db;pwd=secret": "mssql+pyodbc://host/db",
    "sqlite:////home/me@work/mlflow.db": "sqlite:////home/me@work/mlflow.db",
}


@pytest.mark.parametrize(("url", "shown"), SHOWN.items())
def test_a_shown_address_holds_no_secret(url, shown):
    assert redacted_url(url) == shown
