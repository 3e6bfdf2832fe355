"""A stand-in for a bank that serves the API Pix, with Efí's outgoing Pix. It authenticates by URL token."""

import base64
import math
import re
from datetime import datetime
from urllib.parse import parse_qsl, quote, unquote

from msgspec.structs import replace

from gateway.sandbox.payment import PAYER, Action, Payment, iso
from gateway.sandbox.standin import Answer, Call, Json, StandIn
from gateway.sandbox.traits import Traits

KEY = "pix@loja.example"
SENT_WORDS = {"paid": "REALIZADO", "failed": "NAO_REALIZADO"}


class Pix(StandIn):
    TRAITS = Traits(
        payments=("succeed", "refund"), payouts=("succeed", "fail"), watches=False, sweep="movements"
    )
    SOURCE = StandIn.SOURCE + f'pix_keys = ["{KEY}"]\nsweep_sent = true'

    def named(self, payment: Payment) -> Payment:
        return replace(payment, id=payment.end_to_end_id)

    @classmethod
    def truth(cls, payment: Payment) -> dict[str, Json]:
        if payment.status != "waiting":
            return super().truth(payment)
        return {cls.subject(payment): {"status": "processing"}} if payment.payout else {}

    def webhooks(self, payment: Payment, action: Action | None) -> list[Json]:
        return [{"pix": [_entry(payment)]}] if action or payment.payout else []

    def test_webhook(self) -> Json:
        return {"evento": "teste_webhook"}

    def sign(self, body: bytes, secret: str) -> dict[str, str]:
        return {}

    def address(self, content: Json, secret: str) -> str:
        # The suffix is added as text, so it lands on the token.
        return f"?token={quote(secret, safe='')}{'/pix' if 'pix' in content else ''}"

    async def answer(self, call: Call) -> Answer | None:
        if (call.method, call.path) == ("POST", "/oauth/token"):
            return self._token(call)
        route = re.fullmatch(r"/pix|/gn/pix/enviados|/(pix|cob|gn/pix/enviados)/([^/]+)", call.path)
        if not route:
            return None
        if not self.has_token(call):
            return _problem(401, "NaoAutorizado")
        if not route[1]:
            return self._list(call)
        payment = self.shown("external_id" if route[1] == "cob" else "id", unquote(route[2]))
        if payment and route[1] == "cob" and not payment.payout:
            return 200, _charge(payment)
        if payment and (_received(payment) if route[1] == "pix" else route[1] != "cob" and payment.payout):
            return 200, _entry(payment)
        return _problem(404, "NaoEncontrado")

    def _token(self, call: Call) -> Answer:
        sent = call.json or dict(parse_qsl(call.body.decode()))
        pair = base64.b64encode(f"{self.api.client_id}:{self.api.client_secret}".encode()).decode()
        if call.headers.get("authorization") == f"Basic {pair}":
            sent |= {"client_id": self.api.client_id, "client_secret": self.api.client_secret}
        token = self.issue_token(sent.get("client_id"), sent.get("client_secret"))
        if not token or sent.get("grant_type") != "client_credentials":
            return _problem(401, "NaoAutorizado")
        return 200, {"access_token": token, "token_type": "Bearer", "expires_in": 3600}

    def _list(self, call: Call) -> Answer:
        try:
            since, until = (
                datetime.fromisoformat(call.query[name]).timestamp() for name in ("inicio", "fim")
            )
            page = int(call.query.get("paginacao.paginaAtual", 0))
            size = min(max(int(call.query.get("paginacao.itensPorPagina", 100)), 1), 1000)
        except (KeyError, ValueError):
            return _problem(400, "PixConsultaInvalida")
        found = [
            each
            for each in reversed(self.all_shown())
            if (_received(each) if call.path == "/pix" else each.payout)
            if since <= (each.paid_at or each.updated_at).timestamp() <= until
            if each.refunds or call.query.get("devolucaoPresente") != "true"
        ]
        paging = {
            "paginaAtual": page,
            "itensPorPagina": size,
            "quantidadeDePaginas": max(math.ceil(len(found) / size), 1),
            "quantidadeTotalDeItens": len(found),
        }
        entries = [_entry(each) for each in found[page * size : (page + 1) * size]]
        return 200, {"parametros": {"paginacao": paging}, "pix": entries}


def _received(payment: Payment) -> bool:
    return payment.status == "paid" and not payment.payout


def _entry(payment: Payment) -> Json:
    at = iso(payment.paid_at or payment.updated_at)
    entry: Json = {"endToEndId": payment.id, "chave": KEY, "valor": f"{payment.amount:.2f}", "horario": at}
    if payment.payout:
        word = SENT_WORDS.get(payment.status, "EM_PROCESSAMENTO")
        return entry | {"tipo": "SOLICITACAO", "status": word, "gnExtras": {"idEnvio": payment.external_id}}
    refunds = [
        {"id": str(number), "rtrId": id, "valor": f"{amount:.2f}", "status": "DEVOLVIDO"}
        | {"horario": {"solicitacao": iso(payment.updated_at), "liquidacao": iso(payment.updated_at)}}
        for number, (id, amount) in enumerate(payment.refunds, 1)
    ]
    entry |= {"txid": payment.external_id, "pagador": {"nome": PAYER["name"], "cpfCnpj": PAYER["document"]}}
    return entry | ({"devolucoes": refunds} if refunds else {})


def _charge(payment: Payment) -> Json:
    return {
        "txid": payment.external_id,
        "calendario": {"criacao": iso(payment.created_at), "expiracao": 3600},
        "valor": {"original": f"{payment.amount:.2f}"},
        **({"status": "CONCLUIDA", "pix": [_entry(payment)]} if _received(payment) else {"status": "ATIVA"}),
    }


def _problem(status: int, name: str) -> Answer:
    return status, {"type": f"https://pix.bcb.gov.br/api/v2/error/{name}", "status": status}


STAND_IN = Pix
