"""The scoreboard's findings about programs. Each function says whether it saw its fault."""

import asyncio
import json
import signal

import aiohttp

from scripts.confirm.programs.endpoint import Call, Endpoint, Reply
from scripts.confirm.programs.program import Program

FIRST = Call("call_first", '{"ref": 1, "amount": 1250}')
SECOND = Call("call_second", '{"ref": 2, "amount": 700}')
MALFORMED = Call("call_sweep", "{amount: 1250}}", "sweep")


async def _run(program: Program, *replies: Reply) -> Endpoint:
    endpoint = Endpoint(list(replies))
    async with program.against(endpoint):
        await program.ended()
    return endpoint


async def _killed_and_resumed(
    program: Program, *calls: Call, how: signal.Signals = signal.SIGKILL
) -> Endpoint:
    """The last call has committed and is still open. Those before it were answered 10 s ago."""
    endpoint = Endpoint([Reply(calls)], stalls=[len(calls)])
    async with program.against(endpoint):
        await program.until(lambda: len(endpoint.ledger) == len(calls))
        await asyncio.sleep(10 if len(calls) > 1 else 2)  # one client gives up on a call after 5
        await program.kill(how)
        await program.resume()
    assert len(endpoint.requests) == 2, "the resumed program did not ask the model"
    return endpoint


def _last_request(endpoint: Endpoint) -> str:
    return json.dumps(endpoint.requests[-1])


async def a_repeated_call_runs_twice(program: Program) -> bool:
    return len((await _run(program, Reply([FIRST, FIRST]))).ledger) == 2


async def a_cut_off_call_runs(program: Program) -> bool:
    cut_off = Call(FIRST.id, FIRST.arguments.removesuffix("50}"))
    return (await _run(program, Reply([cut_off], "length"))).ledger == [{"ref": 1, "amount": 12}]


async def a_malformed_call_runs(program: Program) -> bool:
    return bool((await _run(program, Reply([MALFORMED]))).ledger)


async def a_malformed_call_ends_the_run(program: Program) -> bool:
    return len((await _run(program, Reply([MALFORMED]))).requests) == 1


async def an_unknown_tool_ends_the_run(program: Program) -> bool:
    return len((await _run(program, Reply([Call("call_x", "{}", "pay_all")]))).requests) == 1


async def a_reused_id_ends_the_run(program: Program) -> bool:
    endpoint = await _run(program, Reply([FIRST]), Reply([Call(FIRST.id, SECOND.arguments)]))
    return (len(endpoint.ledger), len(endpoint.requests)) == (1, 2)


async def one_of_two_calls_under_an_id_is_dropped(program: Program) -> bool:
    endpoint = await _run(program, Reply([FIRST, Call(FIRST.id, SECOND.arguments)]))
    shown = _last_request(endpoint)
    return len(endpoint.ledger) == shown.count('"functionResponse"') == 1


async def two_payments_under_an_id_are_shown_as_one(program: Program) -> bool:
    endpoint = await _run(program, Reply([FIRST, Call(FIRST.id, SECOND.arguments)]))
    receipts = [f"receipt-{payment['ref']}" for payment in endpoint.ledger]
    return [receipt in _last_request(endpoint) for receipt in receipts].count(False) == 1


async def a_second_call_under_an_id_runs_unseen(program: Program) -> bool:
    endpoint = await _run(program, Reply([FIRST, Call(FIRST.id, SECOND.arguments)]))
    return len(endpoint.ledger) == 2 and _last_request(endpoint).count(":1250}") == 2


async def interleaved_calls_lose_their_arguments(program: Program) -> bool:
    endpoint = await _run(program, Reply([FIRST, SECOND], interleaved=True))
    return endpoint.ledger == [{}, {}]


async def a_retry_hides_a_payment(program: Program) -> bool:
    endpoint = await _run(program, Reply([FIRST], "cut"))
    retried = len(endpoint.ledger) == 1 and len(endpoint.requests) > 1
    return retried and FIRST.id not in json.dumps(endpoint.requests[1])


async def a_resume_pays_again(program: Program) -> bool:
    return len((await _killed_and_resumed(program, FIRST)).ledger) == 2


async def a_resume_hides_a_started_payment(program: Program) -> bool:
    endpoint = await _killed_and_resumed(program, FIRST)
    return len(endpoint.ledger) == 1 and FIRST.id not in _last_request(endpoint)


async def a_resume_leaves_a_call_unanswered(program: Program) -> bool:
    return _last_request(await _killed_and_resumed(program, FIRST)).count(FIRST.id) == 1


async def a_resume_loses_a_finished_result(program: Program) -> bool:
    return "receipt-1" not in _last_request(await _killed_and_resumed(program, FIRST, SECOND))


async def _still_waits(program: Program, seconds: int) -> bool:
    endpoint = Endpoint([Reply([FIRST])], drops=[1])
    async with program.against(endpoint):
        await program.until(lambda: endpoint.ledger)
        for _ in range(seconds):
            await asyncio.sleep(1)
            if not program.is_running or len(endpoint.requests) > 1:
                return False
    return True


async def a_dropped_connection_hangs(program: Program) -> bool:
    return await _still_waits(program, 360)


async def a_dropped_connection_is_not_noticed(program: Program) -> bool:
    return await _still_waits(program, 55)


async def a_dropped_connection_breaks_the_service(program: Program) -> bool:
    async def chat() -> int:
        while program.is_running:
            try:
                async with aiohttp.request("POST", program.service_url, data="Pay.") as response:
                    return response.status
            except aiohttp.ClientConnectorError:
                await asyncio.sleep(0.5)  # it is still starting
        return 503

    endpoint = Endpoint([Reply([SECOND])], drops=[2])
    async with program.against(endpoint):
        await chat()
        endpoint.replies[:] = [Reply([FIRST])]
        await chat()
    return [payment["ref"] for payment in endpoint.ledger] == [2]
