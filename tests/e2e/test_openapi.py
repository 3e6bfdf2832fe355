import jsonschema

from tests.support.gateway import OPERATOR


def test_answers_and_errors_match_the_document(on_sqlite):
    gateway = on_sqlite.start()
    gateway.outcomes(id := gateway.pay())
    gateway.admin.headers["authorization"] = f"Bearer {OPERATOR}"
    document = gateway.admin.get("/openapi.json").json()
    checkpoint = {"position": 0, "head": "", "at": "", "public_key": ""}
    for method, path, query, body, status in (
        *(("get", f"/v1/{name}", {}, None, 200) for name in ("status", "receipts", "events", "deliveries")),
        ("get", "/v1/trace", {"q": id}, None, 200),
        ("get", "/v1/sources/{name}/probe", {"id": "unknown"}, None, 200),
        ("get", "/v1/sources/{name}/webhooks", {}, None, 502),
        ("get", "/v1/events", {"limit": "x"}, None, 400),
        ("post", "/v1/audit/verify", {}, {"checkpoint": checkpoint}, 400),
    ):
        answer = gateway.admin.request(method, path.format(name="monetarie"), params=query, json=body)
        assert answer.status_code == status
        responses = document["paths"][path][method]["responses"]
        content = (responses.get(str(status)) or responses["4XX"])["content"][answer.headers["content-type"]]
        jsonschema.validate(answer.json(), content["schema"] | {"components": document["components"]})
