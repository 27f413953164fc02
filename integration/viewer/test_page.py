"""The page in a real Chromium, served and as a file."""

import json
import re

from playwright.sync_api import expect

from integration.viewer import browsing, scenes
from tests.cli.stored import hex_id, said, span, store, trip
from turntrace.store.trace import StoredTrace
from turntrace.viewer.saved import notebook_frame

expect.set_options(timeout=30_000)
HOSTILE = "</script><img src=x onerror=alert(1)><!--<script>\"'`${alert(2)}` &amp; __proto__ \u202e\x1b[2J"


def open_long_run(page, url):
    page.goto(url)
    page.get_by_text(scenes.LONG_TASK).click()
    expect(page.locator(".figures")).to_contain_text("39 tool calls")


def copied(page, button):
    button.click()
    return page.evaluate("navigator.clipboard.readText()")


def test_find_a_failing_tool_and_read_why(page, shop, viewer_of):
    page.goto(viewer_of(shop))
    page.get_by_role("button", name="Errors").click()
    expect(page.locator("tbody tr")).to_have_count(1)
    expect(page.locator("tbody tr")).to_contain_text("3 errors")
    page.keyboard.press("j")
    page.keyboard.press("Enter")
    page.get_by_role("button", name="run_tests failed three times").click()
    details = page.locator(".details")
    expect(details).to_contain_text("Error: tool_error")
    expect(details).to_contain_text("FAILED tests/test_chekout.py - file not found")
    expect(page.locator("[role=treeitem][aria-selected=true]")).to_be_in_viewport()
    assert copied(page, details.locator("[data-speaker=result] header button")).count("\n") == 31
    arguments = copied(page, details.locator("[data-speaker=call] header button"))
    assert json.loads(arguments) == {"path": "tests/test_chekout.py"}

    page.reload()  # The URL is a bookmark of the span.
    expect(details).to_contain_text("FAILED tests/test_chekout.py")
    page.go_back()
    expect(page.locator("tbody tr")).to_have_count(1)


def test_find_a_cache_miss_and_the_line_that_caused_it(page, shop, viewer_of):
    open_long_run(page, viewer_of(shop))
    expect(page.locator(".marker")).to_have_count(1)
    page.get_by_role("button", name=f"Call {scenes.MISS_TURN}: Cache miss").click()
    expect(page.locator(".details .problem")).to_contain_text(
        re.compile(r"system prompt changed.*\$0\.\d+ more")
    )
    expect(page.locator(".details [data-sign='+']")).to_have_text("+Files changed so far: shop/checkout.py")
    page.keyboard.press("c")
    turn = page.locator(".turn.selected")
    expect(turn).to_contain_text(f"Since call {scenes.MISS_TURN - 1}: system prompt changed")
    expect(turn).to_be_in_viewport()
    expect(page.locator(".turn .heading b")).to_have_count(40)


def test_the_figures_are_those_of_the_command_line(page, shop, viewer_of):
    listed = json.loads(shop(["-m", "turntrace", "list", "--json"], how="untraced").stdout)
    page.goto(viewer_of(shop))
    expect(page.locator("figcaption h2")).to_contain_text(
        f"${sum(each['cost'] for each in listed):.4f} in all"
    )
    expect(page.locator(".legend")).to_contain_text(f"claude-sonnet-4-5${listed[-1]['cost']:.4f}")


def test_search_sort_and_filter(page, shop, viewer_of):
    page.goto(viewer_of(shop))
    rows = page.locator("tbody tr")
    expect(rows.last).to_contain_text(scenes.LONG_TASK)
    page.get_by_role("button", name="Cost").click()
    expect(rows.first).to_contain_text(scenes.LONG_TASK)
    page.keyboard.press("/")
    page.keyboard.type("BEFORE TAX")
    expect(rows).to_have_count(1)
    expect(rows).to_contain_text(scenes.SHORT_TASK)
    page.get_by_role("button", name="Findings").click()
    expect(page.get_by_text("No trace matches")).to_be_visible()
    page.get_by_role("searchbox").fill("")
    expect(rows).to_contain_text("cache miss")
    page.goto(page.url.partition("#")[0] + "#user=nobody")
    expect(rows).to_have_count(0)
    page.get_by_role("button", name="user: nobody").click()
    expect(rows).to_have_count(3)


def test_zoom_fold_and_theme(page, shop, viewer_of):
    open_long_run(page, viewer_of(shop))
    rows, axis = page.get_by_role("treeitem"), page.locator(".axis")
    whole, box = axis.inner_text(), axis.bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + 60)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] * 0.6, box["y"] + 60)
    page.mouse.up()
    expect(axis).not_to_have_text(whole, use_inner_text=True)
    page.keyboard.press("0")
    expect(axis).to_have_text(whole, use_inner_text=True)
    page.keyboard.press("Home")
    page.keyboard.press("ArrowLeft")
    expect(rows).to_have_count(1)
    page.keyboard.press("n")  # It unfolds what hides the problem.
    expect(page.locator("[role=treeitem][aria-selected=true]")).to_contain_text("run_tests")
    page.get_by_label("Find a span").fill("chekout")
    expect(rows).to_have_count(3)
    page.get_by_label("Light or dark").click()
    expect(page.locator("body")).to_have_css("background-color", "rgb(14, 16, 20)")


def test_without_content_it_says_what_to_set(page, shop, viewer_of):
    page.goto(viewer_of(shop))
    page.locator("a.open").nth(1).click()
    page.get_by_role("tab", name="Conversation").click()
    expect(page.locator(".conversation")).to_contain_text("TURNTRACE_LOCAL_PRIVACY=full-debug")


def test_hostile_names_and_content_stay_text(page, launch, viewer_of):
    run = span(f"invoke_agent {HOSTILE}", session=HOSTILE, prompt=said("user", HOSTILE))
    calls = [
        span(
            f"chat {HOSTILE}",
            run,
            n,
            cost=1,
            input=9,
            prompt=said("system", HOSTILE * n),
            answer=said(HOSTILE, "x"),
        )
        for n in (1, 2)
    ]
    tool = span(f"execute_tool {HOSTILE}", run, 3, error=HOSTILE)
    tool.attributes |= {HOSTILE: HOSTILE, "gen_ai.tool.call.arguments": json.dumps({HOSTILE: HOSTILE})}
    tool.attributes["gen_ai.tool.call.result"] = '{"deep":' + "[" * 5000
    store([*calls, tool, run], trip(age=600))
    page.goto(viewer_of(launch))
    page.locator(".plot").hover(position={"x": 5, "y": 5})
    expect(page.locator("a.open").first).to_have_text(HOSTILE)
    page.locator("td a:not(.open)").first.click()
    expect(page.locator("tbody tr")).to_have_count(1)
    page.locator("a.open").click()
    expect(page.locator("h1")).to_have_text(HOSTILE)
    for each in (run, *calls, tool):
        page.keyboard.press("j")
        expect(page.locator(".details h2")).to_contain_text(each.name)
    expect(page.locator(".details [data-speaker=call] dd")).to_have_text(HOSTILE)
    page.keyboard.press("c")
    expect(page.locator("[data-speaker=user] .text")).to_have_text(HOSTILE)
    assert page.locator("img").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") == 1440


def test_only_the_rows_in_view_of_a_large_trace_are_drawn(page, launch, viewer_of):
    run = span("invoke_agent crawler", seconds=5000, age=6000)
    store(
        [
            *(
                span(f"execute_tool page{n}", run, n, error="Gone" if n == 4321 else None)
                for n in range(4999)
            ),
            run,
        ]
    )
    page.goto(viewer_of(launch, hex_id([run])))
    page.get_by_role("button", name="Next problem").click()
    expect(page.get_by_role("treeitem").filter(has_text="page4321")).to_be_in_viewport()
    assert page.get_by_role("treeitem").count() < 100


def test_an_empty_store_says_what_to_run_and_then_fills(page, launch):
    page.goto(url := browsing.serve(launch))
    expect(page.locator(".empty")).to_contain_text("turntrace run python agent.py")
    store(trip())
    expect(page.locator("tbody tr")).to_contain_text("planner")
    page.goto(f"{url}#trace=00ff00ff00")
    expect(page.get_by_text("No such trace")).to_be_visible()


def test_follow_a_live_run(page, launch, model):
    model.script = scenes.short_script(pace=0)
    model.script[1].hang = True
    page.goto(browsing.serve(launch))
    env = {"TURNTRACE_LOCAL_PRIVACY": "full-debug"}
    agent = launch.start(scenes.AGENT, model, args=[scenes.SHORT_TASK, "claude-haiku-4-5", 0], env=env)
    page.locator("a.open").click()
    expect(page.get_by_role("treeitem").filter(has_text="3100 → 40")).to_be_visible()
    expect(page.locator(".title .badge")).to_have_text(["running", re.compile("waiting for claude")])
    page.keyboard.press("c")

    model.release()
    expect(page.locator(".conversation")).to_contain_text("before tax")
    expect(page.locator(".title .badge")).to_have_count(0)
    launch.finish(agent)


def test_a_running_trace_says_what_it_waits_for_and_a_killed_span_says_so(page, launch, viewer_of):
    run = span("invoke_agent planner", seconds=9)
    lost, waiting = span("execute_tool worker", run, 0, 3), span("chat gpt-5", run, 3, 6)
    lost.attributes |= {"turntrace.outcome": "incomplete", "turntrace.terminated_by": "killed"}
    for each in (run, waiting):
        each.attributes["turntrace.outcome"] = "running"
    store([lost, waiting, run])
    page.goto(viewer_of(launch, hex_id([run])))
    expect(page.locator(".title .badge")).to_have_text(["running", "waiting for gpt-5"])
    expect(page.locator(".rows .badge")).to_have_text(["running", "killed", "running"])


def test_a_saved_page_hashes_paths_and_holds_only_the_named_trace(page, launch, tmp_path):
    run = span("invoke_agent a", prompt=said("user", "Open /home/alice/plan.md " * 20))
    tool = span("execute_tool read", run, error="No /home/alice/plan.md")
    arguments = {"/home/alice/a.py": "\x1b[31m/home/alice/b.py", "windows": r"C:\Users\alice\c.py"}
    tool.attributes["gen_ai.tool.call.arguments"] = json.dumps(arguments)
    calls = [span("chat m", run, n, prompt=said("system", f"/home/alice/{n}.md")) for n in (1, 2)]
    store([tool, *calls, run], trip())
    file = tmp_path / "page.html"
    page.goto(browsing.save(launch, file, hex_id([run])))
    expect(page.get_by_role("treeitem").first).to_contain_text("Open [PATH_HASH:")
    assert "alice" not in file.read_text() and "planner" not in file.read_text()
    browsing.save(launch, file, hex_id([run]), "--paths")
    assert "/home/alice/plan.md" in file.read_text()


def test_a_notebook_frame_works_and_leaves_the_notebook_alone(page):
    page.set_content(f"<title>notebook</title>{notebook_frame(StoredTrace(trip()))}")
    frame = page.frame_locator("iframe")
    frame.get_by_role("button", name="Next problem").click()
    expect(frame.locator(".details")).to_contain_text("TimeoutError")
    frame.get_by_label("Light or dark").click()
    frame.get_by_role("link", name="Traces").click()
    expect(frame.locator("tbody tr")).to_contain_text("planner")
    assert (page.url, page.title()) == ("about:blank", "notebook")
