"""The Banco Central's API Pix, as banks serve it. A Pix is named by its end-to-end id."""

import math
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

from msgspec.structs import replace

from gateway.config.settings import Signature
from gateway.config.values import Interval
from gateway.model.claim import Claim, Reading
from gateway.model.money import ZERO
from gateway.model.state import Kind, Party, State
from gateway.model.times import format_time
from gateway.providers.api import ApiClient, Grant, Lookup
from gateway.providers.document import Document, Unreadable, normalize, one_or_many, quote_word
from gateway.providers.listing import PAGE_SIZE, Listing, Page, Span, listed
from gateway.providers.oauth import OAuthApi
from gateway.providers.provider import IGNORED, TEST, Provider
from gateway.providers.signature import Request

# A refund's status, and what it means for a MED that forced the refund: a status and a result.
REFUNDS = {
    "emprocessamento": ("opened", None),
    "devolvido": ("closed", "lost"),
    "naorealizado": ("closed", None),
}
FOREIGN = "it is for a Pix key that is not in pix_keys"


@dataclass(frozen=True, kw_only=True)
class PixApi(OAuthApi):
    rate_limit: float = 10.0


@dataclass(frozen=True, kw_only=True)
class Pix(Provider):
    signature: Signature = Signature(scheme="token")
    api: PixApi | None = None
    pix_keys: tuple[str, ...] = ()
    # The list goes by when a Pix was paid, so a refund is looked for this far back.
    sweep_refunds_for: Interval = 90 * 86400.0
    # Only Efí has this list.
    sweep_sent: bool = False

    PATHS: ClassVar = {
        "token": "/oauth/token",
        "transaction": "/pix/{id}",
        "charge": "/cob/{id}",
        "sent": "/gn/pix/enviados/{id}",
        "list": "/pix",
        "sent_list": "/gn/pix/enviados",
    }
    SUFFIXES: ClassVar = ("/pix", "/rec", "/cobr")
    PORTAL_STEPS: ClassVar = (
        "For each Pix key, register {url} with your bank: in its portal, or with PUT /webhook/KEY.",
        "If the source has secrets, end that URL with ?token= and one of them.",
    )
    # Of outgoing Pix. One that came in has no status: it exists once it has settled.
    STATUSES: ClassVar = {
        "payment": {"emprocessamento": "processing", "realizado": "succeeded", "naorealizado": "failed"}
    }
    FIELDS: ClassVar = (
        "access_token", "expires_in", "pix", "endToEndId", "txid", "valor", "horario", "chave",
        "devolucoes", "pagador", "paginacao", "quantidadeDePaginas",
    )  # fmt: skip

    def claims(self, request: Request) -> list[Claim]:
        # Banks probe the URL when it is registered.
        if request.body.strip() in (b"", b"{}"):
            return [TEST]
        claims = []
        for body in Document.entries(request.body, "", self.fields):
            if body.get("pix") is not None:
                claims += [claim for entry in one_or_many(body.get("pix")) for claim in self._claims(entry)]
            elif body.get("recs", "cobsr") is not None:
                claims.append(IGNORED)
            elif body.text("evento") == "teste_webhook":
                claims.append(TEST)
            else:
                claims += self._claims(body.at(""))
        return claims

    async def sign_in(self, api: ApiClient) -> Grant:
        assert self.api
        return await self.api.grant(api)

    async def read(self, lookup: Lookup, claim: Claim) -> Reading:
        wanted = claim.state
        if (id := wanted.payment_id or wanted.id) is None:
            return self._read_charge(await lookup.get("charge", wanted.external_id), wanted.external_id)
        sent = wanted.kind == "payout"
        if (entry := await lookup.get("sent" if sent else "transaction", id)) is None:
            return Reading()
        if entry.require_id("endToEndId") != id:
            return Reading()
        if not sent and self._is_foreign(entry):
            return Reading(problem=FOREIGN, setting="pix_keys", ends="ignored")
        return Reading(tuple(self._states(entry, sent)))

    def listings(self) -> Mapping[str, Listing]:
        found = {"received Pix": Listing(self._page, longest_span=86400)}
        if self.sweep_refunds_for:
            found["refunded Pix"] = Listing(partial(self._page, refunded_within=self.sweep_refunds_for))
        if self.sweep_sent:
            found["sent Pix"] = Listing(partial(self._page, sent=True), longest_span=86400)
        return found

    async def _page(self, lookup: Lookup, span: Span, refunded_within: float = 0, sent: bool = False) -> Page:
        query = {
            "inicio": _second(min(span.since, span.until - refunded_within)),
            "fim": _second(math.ceil(span.until)),
            "paginacao.paginaAtual": span.pages,
            "paginacao.itensPorPagina": PAGE_SIZE,
        }
        query |= {"devolucaoPresente": "true"} if refunded_within else {}
        answer = await lookup.search("sent_list" if sent else "list", query)
        entries = answer.children("pix")
        paging = (answer.child("parametros") or answer).child("paginacao")
        pages = paging and paging.get("quantidadeDePaginas")
        kind: Kind = "payout" if sent else "payment"
        claims = [
            listed(State(kind, entry.require_id("endToEndId")), self.LOOKUP, partial(self._pix, entry, sent))
            for entry in entries
            if sent or not (self._is_foreign(entry) or _is_outgoing(entry))
        ]
        return Page(
            entries, claims, span.pages + 1 < pages if isinstance(pages, int) else len(entries) >= PAGE_SIZE
        )

    def _claims(self, value: object) -> list[Claim]:
        """One entry that can't be read spares the rest of its batch."""
        keys = State()
        try:
            entry = Document(value, self.fields)
            keys = State(id=entry.require_id("endToEndId"), external_id=entry.text("txid"))
            if self._is_foreign(entry):
                raise Unreadable(FOREIGN)
            # A Pix is notified again when a refund ends, also one that failed.
            again = bool(_refunds(entry))
            return [Claim(state, self.LOOKUP, incidental=again) for state in self._states(entry)]
        except Unreadable as error:
            return [Claim(keys, outcome="unrecognized", reason=str(error))]

    def _read_charge(self, charge: Document | None, txid: str | None) -> Reading:
        if charge is None or charge.text("txid") != txid:
            return Reading()
        if paid := [self._pix(charge.wrap(entry)) for entry in one_or_many(charge.get("pix"))]:
            return Reading(tuple(replace(state, external_id=txid) for state in paid))
        status, calendar = normalize(charge.text("status") or ""), charge.child("calendario") or charge
        created_at, lasts = calendar.time("criacao"), calendar.money("expiracao") or 86400
        # No status says that a charge has expired. The hour is for a Pix that was on its way.
        expired = status == "ativa" and created_at and created_at + float(lasts) + 3600 < time.time()
        if expired or status.startswith("removid"):
            return Reading(problem="the charge ended unpaid", ends="ignored")
        return Reading(problem="the charge shows no Pix", incomplete=status == "ativa")

    def _is_foreign(self, entry: Document) -> bool:
        """A bank shows one certificate to all its customers, so a genuine callback may be another's."""
        key = entry.text("chave")
        checked = bool(self.pix_keys and key) and not _is_outgoing(entry)
        return checked and str(key).lower() not in map(str.lower, self.pix_keys)

    def _states(self, entry: Document, sent: bool = False) -> Iterator[State]:
        yield (pix := self._pix(entry, sent))
        for refund in _refunds(entry) if pix.kind == "payment" else ():
            if (nature := refund.text("natureza") or "").startswith("MED_"):
                status, result = _stage(refund)
                yield State(
                    kind="dispute",
                    id=refund.require_id("rtrId", "id"),
                    status=status,
                    provider_status=refund.text("status"),
                    occurred_at=_time(refund),
                    payment_id=pix.id,
                    external_id=pix.external_id,
                    end_to_end_id=pix.id,
                    amount=refund.money("valor"),
                    reason=nature,
                    result=result,
                )

    def _pix(self, entry: Document, sent: bool = False) -> State:
        sent = sent or _is_outgoing(entry)
        id, amount, at = entry.require_id("endToEndId"), entry.money("valor"), _time(entry)
        if amount is None:
            raise Unreadable("valor is missing", "fields.valor")
        # The standard has no status here, so one that a bank adds must be known to mean "settled".
        word = entry.text("status")
        status = self.status("payment", word) if sent or word else "succeeded"
        done = [refund for refund in _refunds(entry) if _stage(refund) == REFUNDS["devolvido"]]
        if None in (amounts := [refund.money("valor") for refund in done]):
            raise Unreadable("a refund's valor is missing")
        refunded = sum(filter(None, amounts), ZERO)
        if refunded and status == "succeeded":
            status = "refunded" if refunded >= amount else "partially_refunded"
        extras = entry.child("gnExtras") or entry
        payer = entry.child("pagador") or extras.child("pagador")
        state = State(
            kind="payout" if sent else "payment",
            id=id,
            status=status,
            provider_status=word,
            occurred_at=max(filter(None, (at, *map(_time, done))), default=None),
            external_id=extras.text("idEnvio") if sent else entry.text("txid"),
            end_to_end_id=id,
            method="pix",
            amount=amount,
            refunded_amount=refunded or None,
            fee=extras.money("tarifa"),
            currency="BRL",
            payer=Party(payer.text("nome"), payer.text("cpfCnpj", "cpf", "cnpj")) if payer else None,
        )
        return replace(state, settled_at=at) if state.settled else state


def _is_outgoing(entry: Document) -> bool:
    extras = entry.child("gnExtras") or entry
    return normalize(entry.text("tipo") or "") == "solicitacao" or extras.get("idEnvio") is not None


def _refunds(entry: Document) -> list[Document]:
    refunds = map(entry.wrap, one_or_many(entry.get("devolucoes")))
    return list({refund.require_id("rtrId", "id"): refund for refund in refunds}.values())


def _stage(refund: Document) -> tuple[str, str | None]:
    if (stage := REFUNDS.get(normalize(word := refund.text("status") or ""))) is None:
        raise Unreadable(f"a refund has the unknown status {quote_word(word)}")
    return stage


def _time(entry: Document) -> float | None:
    times = entry.child("horario")
    return times.time("liquidacao", "solicitacao") if times else entry.time("horario")


def _second(at: float) -> str:
    return format_time(at)[:19] + "Z"


PROVIDER = Pix
