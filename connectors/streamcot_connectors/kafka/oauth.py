"""Tokens for OAUTHBEARER, by the client credentials grant (RFC 6749, section 4.4)."""

import base64
import threading
import time
from http.client import HTTPException
from urllib.parse import quote_plus, urlencode
from urllib.request import Request, urlopen

import msgspec

from streamcot.settings.kafka import Sasl
from streamcot_connectors.kafka.client import TIMEOUT, ClientError, Trouble


class Grant(msgspec.Struct):
    access_token: str
    expires_in: float = 300


class Tokens:
    """One token for all of a client's connections."""

    def __init__(self, sasl: Sasl, trouble: Trouble) -> None:
        self._sasl, self._trouble = sasl, trouble
        self._lock = threading.Lock()
        self._token, self._expires, self._stale = "", 0.0, 0.0

    def current(self) -> tuple[str, float]:
        """A token and the Unix time when it expires. It is renewed at half its life, before any library asks.

        While the endpoint is away, the old token serves for as long as it lasts.
        """
        with self._lock:
            now = time.time()
            if now >= self._stale:
                try:
                    grant = self._request()
                    self._token, self._expires = grant.access_token, now + grant.expires_in
                except ClientError:
                    if now >= self._expires:
                        raise
                self._stale = (now + self._expires) / 2
            return self._token, self._expires

    def _request(self) -> Grant:
        sasl = self._sasl
        form = {"grant_type": "client_credentials"} | ({"scope": sasl.scope} if sasl.scope else {})
        login = f"{quote_plus(sasl.username)}:{quote_plus(sasl.password.get_secret_value())}"
        request = Request(str(sasl.token_url), urlencode(form).encode())
        request.add_unredirected_header("Authorization", f"Basic {base64.b64encode(login.encode()).decode()}")
        try:
            with urlopen(request, timeout=TIMEOUT) as response:
                return msgspec.json.decode(response.read(), type=Grant, strict=False)
        except (OSError, HTTPException, msgspec.DecodeError) as error:
            self._trouble.note(cause := f"kafka.sasl.token_url gave no token: {error}")
            raise ClientError(cause) from None
