"""The `data` of each kind of event. The JSON Schema is generated from these."""

from decimal import Decimal
from typing import Annotated, Literal, TypedDict

from msgspec import Meta

from gateway.model.money import format_money
from gateway.model.state import Failure, Party, State
from gateway.model.times import format_optional_time

Money = Annotated[
    str, Meta(pattern=r"^-?[0-9]+\.[0-9]{2,}$", description="Exact, in the currency's main unit.")
]
Time = Annotated[str, Meta(pattern="Z$", extra_json_schema={"format": "date-time"})]


class Data(TypedDict):
    id: str | None
    status: str | None
    provider_status: str | None
    occurred_at: Time | None


class _Transfer(Data):
    external_id: str | None
    end_to_end_id: str | None
    amount: Money | None


class MoneyData(_Transfer):
    method: str | None
    refunded_amount: Money | None
    balance_change: Money | None
    fee: Money | None
    currency: str | None
    payer: Party | None
    payee: Party | None
    failure: Failure | None


class ConsentData(Data):
    payment_id: str | None


class HoldData(_Transfer):
    payment_id: str | None


class DisputeData(HoldData):
    reason: str | None
    respond_by: Time | None
    provider_result: str | None
    result: str | None


class AlertData(TypedDict):
    id: str
    status: Literal["open"]
    message: str
    consumer: str | None
    about: str | None


DATA_BY_KIND: dict[str, type] = {
    "payment": MoneyData,
    "payout": MoneyData,
    "consent": ConsentData,
    "dispute": DisputeData,
    "hold": HoldData,
    "test": Data,
    "alert": AlertData,
}


def event_data(state: State, balance_change: Decimal | None) -> Data:
    data: Data = {
        "id": state.id,
        "status": state.status,
        "provider_status": state.provider_status,
        "occurred_at": format_optional_time(state.occurred_at),
    }
    if state.kind == "test":
        return data
    if state.kind == "consent":
        return ConsentData(**data, payment_id=state.payment_id)
    transfer = _Transfer(
        **data,
        external_id=state.external_id,
        end_to_end_id=state.end_to_end_id,
        amount=format_money(state.amount),
    )
    if state.is_money:
        return MoneyData(
            **transfer,
            method=state.method,
            refunded_amount=format_money(state.refunded_amount),
            balance_change=format_money(balance_change),
            fee=format_money(state.fee),
            currency=state.currency,
            payer=state.payer,
            payee=state.payee,
            failure=state.failure,
        )
    hold = HoldData(**transfer, payment_id=state.payment_id)
    if state.kind == "hold":
        return hold
    return DisputeData(
        **hold,
        reason=state.reason,
        respond_by=format_optional_time(state.respond_by),
        provider_result=state.provider_result,
        result=state.result,
    )
