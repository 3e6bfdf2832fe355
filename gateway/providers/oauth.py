"""OAuth 2 client credentials, in the variants that banks use."""

import base64
from dataclasses import dataclass
from typing import Literal
from urllib.parse import urlencode

import msgspec

from gateway.config.settings import Api
from gateway.providers.api import ApiClient, Grant


@dataclass(frozen=True, kw_only=True)
class OAuthApi(Api):
    client_auth: Literal["basic", "body"] = "basic"
    token_format: Literal["form", "json"] = "form"
    scope: str = ""
    # What the body calls them.
    client_id_name: str = "client_id"
    client_secret_name: str = "client_secret"

    async def grant(self, api: ApiClient) -> Grant:
        asked = {"grant_type": "client_credentials"} | ({"scope": self.scope} if self.scope else {})
        headers = []
        if self.client_auth == "basic":
            pair = base64.b64encode(f"{self.client_id}:{self.client_secret}".encode()).decode()
            headers.append(("authorization", f"Basic {pair}"))
        else:
            asked |= {
                self.client_id_name: str(self.client_id),
                self.client_secret_name: str(self.client_secret),
            }
        if self.token_format == "json":
            content_type, body = "application/json", msgspec.json.encode(asked)
        else:
            content_type, body = "application/x-www-form-urlencoded", urlencode(asked).encode()
        return await api.request_token(
            content_type, body, lambda answer: Grant.bearer(answer, "access_token", "expires_in"), headers
        )
