"""The OpenAPI description of the HTTP service."""

from importlib.metadata import version
from typing import Any

import msgspec

from unskew.schemas.api import MAX_REQUEST_BYTES, Failure, Status
from unskew.serving.http.operations import OPERATIONS

FAILURES = {
    "400": "The request is malformed or past a limit",
    "401": "The token is missing or wrong",
    "403": "No token is set, and the Host header is not loopback",
    "413": f"The request is over {MAX_REQUEST_BYTES:,} bytes",
    "503": "The scores have not been read yet",
}


def describe(has_token: bool) -> dict[str, Any]:
    types = [Failure, Status, *(kind for o in OPERATIONS.values() for kind in (o.request, o.response))]
    references, schemas = msgspec.json.schema_components(types, ref_template="#/components/schemas/{name}")
    bodies = {
        kind: {"content": {"application/json": {"schema": reference}}}
        for kind, reference in zip(types, references, strict=True)
    }

    def answer(kind: type, description: str) -> dict[str, Any]:
        return {"description": description} | bodies[kind]

    failures = {code: answer(Failure, description) for code, description in FAILURES.items()}
    paths: dict[str, Any] = {
        f"/{name}": {
            "post": {
                "operationId": name,
                "summary": operation.summary,
                "requestBody": {"required": True} | bodies[operation.request],
                "responses": {"200": answer(operation.response, operation.summary)} | failures,
            }
        }
        for name, operation in OPERATIONS.items()
    }
    paths["/status"] = {"get": {"operationId": "status", "responses": {"200": answer(Status, "How fresh it is")}}}
    for probe, responses in (
        ("livez", {"200": {"description": "The server runs"}}),
        ("readyz", {"200": {"description": "It has scores to serve"}, "503": failures["503"]}),
    ):
        paths[f"/{probe}"] = {"get": {"operationId": probe, "security": [], "responses": responses}}
    return {
        "openapi": "3.1.0",
        "info": {"title": "Unskew", "version": version("unskew")},
        "paths": paths,
        "components": {"schemas": schemas, "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
        "security": [{"token": []}] if has_token else [],
    }
