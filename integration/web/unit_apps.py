"""A chat service in FastAPI, Flask and Django. Each call's model is `USER/ROLE`."""

import asyncio
from contextlib import suppress

import django.conf
import flask
import openai
from django.core.asgi import get_asgi_application
from django.core.wsgi import get_wsgi_application
from django.http import HttpResponse, StreamingHttpResponse
from django.urls import path
from fastapi import APIRouter, BackgroundTasks, FastAPI, WebSocket, WebSocketDisconnect
from fastapi.responses import PlainTextResponse, StreamingResponse

import turntrace

client = openai.OpenAI(max_retries=0)


def ask(user, role):
    messages = [{"role": "user", "content": f"question of {user}"}]
    return (
        client.chat.completions.create(model=f"{user}/{role}", messages=messages).choices[0].message.content
    )


def body(user):
    yield turntrace.trace_id() + "\n"
    yield ask(user, "answer")


def fail(user):
    ask(user, "guard"), ask(user, "answer")
    raise ValueError


fastapi_app, mounted, router = FastAPI(), FastAPI(), APIRouter(prefix="/router")
fastapi_app.get("/nothing/{user}")(lambda user: "ok")
fastapi_app.get("/one/{user}")(lambda user: ask(user, "answer"))
fastapi_app.get("/fail/{user}")(fail)


@fastapi_app.middleware("http")
async def in_a_task_of_its_own(request, call_next):
    return await call_next(request)


@fastapi_app.get("/chat/{user}")
@mounted.get("/chat/{user}")
@router.get("/chat/{user}")
async def chat(user: str, tasks: BackgroundTasks):
    await asyncio.to_thread(ask, user, "guard")
    tasks.add_task(ask, user, "title")
    return StreamingResponse(body(user))


work, workers = asyncio.Queue(), []


async def serve_all_requests(timeout):
    while True:
        user, done = await asyncio.wait_for(work.get(), timeout)
        done.set_result(ask(user, "answer"))


@fastapi_app.get("/queue/{user}")
async def queued(user: str, timeout: int | None = None):
    workers.append(workers or asyncio.create_task(serve_all_requests(timeout)))
    await work.put((user, done := asyncio.Future()))
    await done
    while len(workers) < 2:  # The request that started the worker is still open while it serves the next.
        await asyncio.sleep(0.01)
    return PlainTextResponse("ok")


@fastapi_app.websocket("/talk/{how}")
async def talk(socket: WebSocket, how: str):
    await socket.accept()
    with suppress(WebSocketDisconnect):
        while True:
            receiving = socket.receive_text()
            user = await (asyncio.create_task(receiving) if how == "task" else receiving)
            ask(user, "guard")
            await socket.send_text(ask(user, "answer"))


fastapi_app.include_router(router, prefix="/v1")
fastapi_app.mount("/org/{org}", mounted)

flask_app = flask.Flask(__name__)
flask_app.add_url_rule("/nothing/<user>", "nothing", lambda user: "ok")
flask_app.add_url_rule("/one/<user>", "one", lambda user: ask(user, "answer"))
flask_app.add_url_rule("/fail/<user>", "fail", fail)


@flask_app.get("/chat/<user>")
def flask_chat(user):
    ask(user, "guard")
    response = flask.Response(body(user))
    response.call_on_close(lambda: ask(user, "title"))
    return response


def django_chat(request, user):
    ask(user, "guard"), ask(user, "title")
    return StreamingHttpResponse(body(user))


urlpatterns = [
    path("nothing/<user>", lambda request, user: HttpResponse("ok")),
    path("one/<user>", lambda request, user: HttpResponse(ask(user, "answer"))),
    path("fail/<user>", lambda request, user: fail(user)),
    path("chat/<user>", django_chat),
]
django.conf.settings.configure(ROOT_URLCONF=__name__, ALLOWED_HOSTS=["127.0.0.1"])
django_wsgi, django_asgi = get_wsgi_application(), get_asgi_application()
