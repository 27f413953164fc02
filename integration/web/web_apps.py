"""The same routes in FastAPI, Flask and Django. Each asks the model once, for the user in its query."""

import django.conf
import flask
import openai
from django.core.asgi import get_asgi_application
from django.core.wsgi import get_wsgi_application
from django.http import HttpResponse, StreamingHttpResponse
from django.urls import path
from fastapi import BackgroundTasks, Depends, FastAPI
from fastapi.responses import StreamingResponse
from sse_starlette import EventSourceResponse

import turntrace

client = openai.OpenAI()


def ask(user):
    messages = [{"role": "user", "content": f"question of {user}"}]
    return client.chat.completions.create(model=user, messages=messages).choices[0].message.content


def private(user):
    return turntrace.context(user_id=user, privacy="metadata-only")


def body(user):
    yield "Thinking. "
    yield ask(user)


async def async_body(user):
    for chunk in body(user):
        yield chunk


def body_with_block(user):
    with private(user):
        yield from body(user)


def dependency(user: str):
    with private(user):
        yield


async def async_dependency(user: str):
    with private(user):
        yield


fastapi_app = FastAPI()
fastapi_app.get("/plain")(ask)
fastapi_app.get("/generator")(lambda user: StreamingResponse(body_with_block(user)))
fastapi_app.get("/dependency", dependencies=[Depends(dependency)])(ask)
fastapi_app.get("/async-dependency", dependencies=[Depends(async_dependency)])(ask)
fastapi_app.get("/dependency-stream", dependencies=[Depends(dependency)])(
    lambda user: StreamingResponse(body(user))
)


@fastapi_app.get("/dependency-async-handler", dependencies=[Depends(dependency)])
async def async_handler(user: str):
    return ask(user)


@fastapi_app.get("/decorated")
@private("decorated")
def decorated(user: str):
    return StreamingResponse(body(user))


@fastapi_app.get("/decorated-async")
@private("decorated-async")
async def decorated_async(user: str):
    return StreamingResponse(async_body(user))


@fastapi_app.get("/events")
@private("events")
async def events(user: str):
    return EventSourceResponse(body(user))


@fastapi_app.get("/iterator")
def iterator(user: str):
    with private(user):
        return StreamingResponse(map(ask, [user]))


@fastapi_app.get("/background")
@private("background")
def background(user: str, tasks: BackgroundTasks):
    tasks.add_task(ask, user)


@fastapi_app.get("/background-async")
@private("background-async")
def background_async(user: str, tasks: BackgroundTasks):
    async def later():
        ask(user)

    tasks.add_task(later)


flask_app = flask.Flask(__name__)


def flask_route(name, respond, decorate=lambda view: view):
    flask_app.add_url_rule(f"/{name}", name, decorate(lambda: respond(flask.request.args["user"])))


flask_route("plain", ask)
flask_route("generator", body_with_block)
flask_route("decorated", lambda user: flask.Response(body(user)), private("decorated"))
flask_route("iterator", lambda user: flask.Response(map(ask, [user])), private("iterator"))
flask_route("tuple", lambda user: (body(user), {"x-plan": "free"}), private("tuple"))
flask_route("request", lambda user: flask.stream_with_context(body(user)), private("request"))


def django_route(name, respond, decorate=lambda view: view):
    return path(name, decorate(lambda request: respond(request.GET["user"])))


urlpatterns = [
    django_route("plain", lambda user: HttpResponse(ask(user))),
    django_route("generator", lambda user: StreamingHttpResponse(body_with_block(user))),
    django_route("decorated", lambda user: StreamingHttpResponse(body(user)), private("decorated")),
    django_route("async", lambda user: StreamingHttpResponse(async_body(user)), private("async")),
]
django.conf.settings.configure(ROOT_URLCONF=__name__, ALLOWED_HOSTS=["127.0.0.1"])
django_wsgi, django_asgi = get_wsgi_application(), get_asgi_application()
