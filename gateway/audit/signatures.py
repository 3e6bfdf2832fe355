"""Verifying a stored receipt's signature again, against its arrival time."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any, Literal

from gateway.pipeline.intake import as_request
from gateway.providers.provider import Provider
from gateway.providers.signature import LATE, Verifier

Finding = Literal["valid", "outside_todays_tolerance", "secret_not_configured", "erased", "invalid"]


class Signatures:
    """Secrets are found by their fingerprint, so a source may have been renamed since."""

    def __init__(self, sources: Iterable[Provider]) -> None:
        self._verifiers: defaultdict[str | None, list[Verifier]] = defaultdict(list)
        for source in sources:
            for fingerprint, verifier in source.audit_verifiers():
                self._verifiers[fingerprint].append(verifier)

    def check(self, receipt: Any) -> Finding:
        if receipt.erased:
            return "erased"
        if not (verifiers := self._verifiers.get(receipt.secret_fingerprint)):
            return "secret_not_configured" if receipt.secret_fingerprint else "invalid"
        request, late = as_request(receipt), False
        for verify in verifiers:
            if (reason := verify(request).reason) is None:
                return "valid"
            late |= reason == LATE
        return "outside_todays_tolerance" if late else "invalid"
