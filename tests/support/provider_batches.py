"""The loopback provider's files and batches, in each provider's format.

A job runs its calls, through the provider's responder and fault hook, at the moment it is
created. It shows as running until it has been polled `polls` times and `held` is false.
"""

import re
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime

import orjson
from aiohttp import web

from tests.support.provider_errors import Http, anthropic_error, gemini_error, openai_error

_GRPC_CODES = {400: 3, 401: 16, 404: 5, 429: 8, 500: 13, 503: 14}
_GEMINI_STATES = {"in_progress": "RUNNING", "completed": "SUCCEEDED"}


@dataclass
class Job:
    id: str
    tag: str
    calls: int
    size: int
    ending: str
    polls_left: int
    created_at: int = field(default_factory=lambda: int(time.time()))
    output: str | None = None
    errors: str | None = None


class Batches:
    def __init__(self, provider):
        self.jobs = []
        self.files = {}
        self.polls = 0
        self.held = False
        # Of a job's number: completed | expired | cancelled | failed | queue_full | silent.
        # An expired or cancelled job runs its first half; a silent one returns no file.
        self.ending = lambda number: "completed"
        # Of a step (upload, create, list, poll, download, delete): None, an `Http` to send
        # instead, or "drop" to carry the step out and then break the connection.
        self.fault = lambda step: None
        self.moved_to = None  # where Gemini redirects a download, if not within this server
        self.download_headers = []
        self._provider = provider
        self._made = 0

    def add_routes(self, router):
        for method, path, step, handler in [
            ("POST", "/v1/files", "upload", self._openai_upload),
            ("POST", "/upload/{version}/files", "upload", self._gemini_start_upload),
            ("POST", "/upload/to/{id}", None, self._gemini_upload),
            ("POST", "/v1/batches", "create", self._openai_create),
            ("POST", "/v1/models/{model}:batchGenerateContent", "create", self._gemini_create),
            ("GET", "/v1/batches", "list", self._list),
            ("GET", "/v1/batches/{id}", "poll", self._poll),
            ("GET", "/v1/files/{id}/content", "download", self._download),
            ("GET", "/v1/files/{id}:download", "download", self._gemini_download),
            ("GET", "/download/{id}", None, self._download),
            ("POST", "/v1/messages/batches", "create", self._anthropic_create),
            ("GET", "/v1/messages/batches", "list", self._list),
            ("GET", "/v1/messages/batches/{id}", "poll", self._poll),
            ("GET", "/v1/messages/batches/{id}/results", "download", self._anthropic_results),
            ("DELETE", "/v1/files/{id}", "delete", self._delete),
        ]:
            router.add_route(method, path, self._with_faults(step, handler))

    def _with_faults(self, step, handler):
        async def handle(request):
            fault = self.fault(step) if step else None
            answer = fault if isinstance(fault, Http) else await handler(request)
            if fault == "drop":
                request.transport.abort()
            return answer.response() if isinstance(answer, Http) else web.json_response(answer)

        return handle

    def _keep(self, content):
        self._made += 1
        self.files[f"file{self._made}"] = content
        return f"file{self._made}"

    async def _openai_upload(self, request):
        return {"id": self._keep((await request.post())["file"].file.read()), "object": "file"}

    async def _gemini_start_upload(self, _):
        url = f"{self._provider.url}/upload/to/{self._keep(b'')}"
        return Http(200, {}, {"X-Goog-Upload-URL": url})

    async def _gemini_upload(self, request):
        name = request.match_info["id"]
        self.files[name] += await request.read()
        status = "final" if "finalize" in request.headers["X-Goog-Upload-Command"] else "active"
        return Http(200, {"file": {"name": f"files/{name}"}}, {"X-Goog-Upload-Status": status})

    async def _openai_create(self, request):
        asked = await request.json()
        tag = asked["metadata"]["dynamictrf"]
        return _openai_job(self._run(request, asked["input_file_id"], tag), "validating")

    async def _gemini_create(self, request):
        asked = (await request.json())["batch"]
        file = asked["inputConfig"]["fileName"].removeprefix("files/")
        return _gemini_job(self._run(request, file, asked["displayName"]), "pending")

    async def _anthropic_create(self, request):
        calls = (await request.json())["requests"]
        if not all(re.fullmatch(r"[\w-]{1,64}", call["custom_id"]) for call in calls):
            return anthropic_error(400, "custom_id: String should match the pattern.")
        if self.ending(len(self.jobs)) in ("failed", "queue_full"):  # It has no failed jobs.
            full = self.ending(len(self.jobs)) == "queue_full"
            self.jobs.append(Job(f"job{len(self.jobs)}", None, len(calls), 0, "refused", 0))
            if full:
                return anthropic_error(429, "Enqueued token limit reached.", "rate_limit_error")
            return anthropic_error(400, "The input file is not valid.")
        file = self._keep(b"\n".join(map(orjson.dumps, calls)))
        job = self._run(request, file, None)
        del self.files[file]
        return _anthropic_job(job, "in_progress")

    def _run(self, request, file, tag):
        lines = [orjson.loads(line) for line in self.files[file].splitlines()]
        ending = self.ending(len(self.jobs))
        job = Job(
            f"job{len(self.jobs)}", tag, len(lines), len(self.files[file]), ending, self.polls
        )
        self.jobs.append(job)
        if ending in ("failed", "queue_full"):
            return job
        ran = len(lines) // 2 if ending in ("expired", "cancelled") else len(lines)
        run_lines = getattr(self, f"_run_{_format(request)}")
        outputs, errors = run_lines(request, job, lines[:ran], lines[ran:])
        if ending != "silent":
            job.output, job.errors = (
                self._keep(b"\n".join(map(orjson.dumps, reversed(written)))) if written else None
                for written in (outputs, errors)
            )
        return job

    def _run_openai(self, request, job, ran, left):
        outputs, errors = [], []
        for line in ran:
            body = line["body"]
            answer = self._provider.receive("openai", body["model"], body, request.headers, job.id)[
                2
            ]
            response = {"status_code": answer.status, "body": answer.body}
            written = {"custom_id": line["custom_id"], "response": response, "error": None}
            (outputs if answer.status == 200 else errors).append(written)
        error = {"code": f"batch_{job.ending}", "message": "This request was not executed."}
        errors += [{"custom_id": x["custom_id"], "response": None, "error": error} for x in left]
        return outputs, errors

    def _run_gemini(self, request, job, ran, left):
        outputs, model = [], request.match_info["model"]
        for line in ran:
            answer = self._provider.receive(
                "gemini", model, line["request"], request.headers, job.id
            )[2]
            if answer.status == 200:
                outputs.append({"key": line["key"], "response": answer.body})
            else:
                error = answer.body["error"] | {"code": _GRPC_CODES[answer.status]}
                outputs.append({"key": line["key"], "error": error})
        return ([] if left else outputs), []

    def _run_anthropic(self, request, job, ran, left):
        results = []
        for line in ran:
            body = line["params"]
            *_, answer = self._provider.receive(
                "anthropic", body["model"], body, request.headers, job.id
            )
            kind, field = ("succeeded", "message") if answer.status == 200 else ("errored", "error")
            results.append({"type": kind, field: answer.body})
        results += [{"type": job.ending.replace("ll", "l")}] * len(left)
        pairs = zip([*ran, *left], results, strict=True)
        return [{"custom_id": line["custom_id"], "result": result} for line, result in pairs], []

    def _status(self, job):
        if self.held or job.polls_left > 0:
            return "in_progress"
        return {"queue_full": "failed", "silent": "completed"}.get(job.ending, job.ending)

    async def _list(self, request):
        """Newest first, and two a page, so that clients have to turn pages."""
        jobs = [job for job in self.jobs[::-1] if job.ending != "refused"]
        last = next(filter(None, map(request.query.get, ("after", "after_id", "pageToken"))), None)
        start = next((place + 1 for place, job in enumerate(jobs) if job.id == last), 0)
        page, more = jobs[start : start + 2], start + 2 < len(jobs)
        if _format(request) == "gemini":
            operations = [_gemini_job(job, self._status(job)) for job in page]
            return {"operations": operations} | ({"nextPageToken": page[-1].id} if more else {})
        shown = [_JOBS[_format(request)](job, self._status(job)) for job in page]
        return {"data": shown, "has_more": more}

    async def _poll(self, request):
        job = next((job for job in self.jobs if job.id == request.match_info["id"]), None)
        if job is None:
            return _not_found(request)
        status = self._status(job)
        job.polls_left -= 1
        return _JOBS[_format(request)](job, status)

    async def _gemini_download(self, request):
        place = f"{self.moved_to or ''}/download/{request.match_info['id']}"
        moved = gemini_error(302, "Unknown Error.", "UNKNOWN")
        return Http(302, moved.body, {"Location": place})

    async def _anthropic_results(self, request):
        job = next((job for job in self.jobs if job.id == request.match_info["id"]), None)
        if job is None or self._status(job) == "in_progress":
            return _not_found(request)
        return Http(200, self.files.get(job.output, b""))

    async def _download(self, request):
        self.download_headers.append(request.headers)
        content = self.files.get(request.match_info["id"])
        return _not_found(request) if content is None else Http(200, content)

    async def _delete(self, request):
        return _not_found(request) if self.files.pop(request.match_info["id"], None) is None else {}


def _format(request):
    if "anthropic-version" in request.headers:
        return "anthropic"
    return "gemini" if "x-goog-api-key" in request.headers else "openai"


def _not_found(request):
    if _format(request) == "gemini":
        return gemini_error(404, "Requested entity was not found.", "NOT_FOUND")
    return openai_error(404, "No such object.")


def _openai_job(job, status):
    shown = {
        "id": job.id,
        "object": "batch",
        "status": status,
        "created_at": job.created_at,
        "metadata": {"dynamictrf": job.tag},
    }
    if status == "failed":
        error = {"code": "invalid_request", "message": "The input file is not valid."}
        if job.ending == "queue_full":
            error = {"code": "token_limit_exceeded", "message": "Enqueued token limit reached."}
        return shown | {"errors": {"object": "list", "data": [error]}}
    if status in ("validating", "in_progress"):
        return shown
    return shown | {"output_file_id": job.output, "error_file_id": job.errors}


def _gemini_job(job, status):
    state = "BATCH_STATE_" + _GEMINI_STATES.get(status, status.upper())
    shown = {"name": f"batches/{job.id}", "metadata": {"displayName": job.tag, "state": state}}
    if status == "failed":
        shown["error"] = {"code": 3, "message": "The input file is not valid."}
        if job.ending == "queue_full":
            shown["error"] = {"code": 8, "message": "Enqueued token limit reached."}
    if status == "completed" and job.output:
        shown["metadata"]["output"] = {"responsesFile": f"files/{job.output}"}
    return shown


def _anthropic_job(job, status):
    """Until it ends, every call counts as processing."""
    counts = dict.fromkeys(("processing", "succeeded", "errored", "canceled", "expired"), 0)
    ran = job.calls // 2 if status in ("expired", "cancelled") else job.calls
    counts["processing" if status == "in_progress" else "succeeded"] = ran
    counts["canceled" if status == "cancelled" else "expired"] = job.calls - ran
    created = datetime.fromtimestamp(job.created_at, UTC).isoformat().replace("+00:00", "Z")
    return {
        "id": job.id,
        "type": "message_batch",
        "processing_status": "in_progress" if status == "in_progress" else "ended",
        "request_counts": counts,
        "created_at": created,
        "cancel_initiated_at": created if status == "cancelled" else None,
        "archived_at": None,
    }


_JOBS = {"openai": _openai_job, "gemini": _gemini_job, "anthropic": _anthropic_job}
