"""Cells of code, on a real kernel and the host's real interpreters."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from stayline import InvalidRequest, Limits, MissingProgram, Stayline, Workspace
from tests.programs import need
from tests.servers import KEY, Server

PNG = b"\x89PNG\r\n\x1a\n"
SPIN = "print('spinning')\nwhile True: pass"
UNTIL_TOLD = """
import os, time
print("waiting")
while not os.path.exists("{0}"): time.sleep(0.01)
"""


@pytest.fixture(scope="module")
def shared(server):
    workspace = Workspace(limits=Limits(memory_mb=400))
    with Stayline(server.url, KEY) as client, client.create_session(workspace=workspace) as box:
        yield box


@pytest.fixture
def code(shared):
    return shared.code


@pytest.fixture
def meanwhile():
    """Starts a cell, and returns its future once it has printed."""
    with ThreadPoolExecutor() as pool:

        def start(code, source, **options):
            printed = threading.Event()
            future = pool.submit(code.run, source, on_stdout=lambda _: printed.set(), **options)
            assert printed.wait(60)
            return future

        yield start


def test_python_keeps_its_state(code):
    first = code.run("import sys; x = 20; print('é'); print('oh', file=sys.stderr, end='')")
    assert (first.stdout, first.stderr, first.results, first.success) == ("é\n", "oh", [], True)
    second = code.run("x * 2 + 2", "py")
    assert (second.text, second.stdout, second.as_text()) == ("42", "", "42")
    assert second.execution_count == first.execution_count + 1 and second.request_id
    assert code.run("type(get_ipython().kernel).__module__").text == "'ipykernel.ipkernel'"
    assert code.run("import asyncio; await asyncio.sleep(0, 'late')").text == "'late'"
    assert code.run("!echo shell\n_ = __import__('os').system('pwd')").stdout.split() == [
        "shell",
        "/workspace",
    ]
    assert code.run("").as_text() == "Done, with no output."


@pytest.mark.parametrize(
    ("source", "name"),
    [
        ("def divide(): return 1 / 0\ndivide()", "ZeroDivisionError"),
        ("def (", "SyntaxError"),
        ("input('Name? ')", "StdinNotImplementedError"),
        ("exit(3)", "SystemExit"),
        ("raise ValueError('\\x1b[31mred ' * 10**5)", "ValueError"),
    ],
)
def test_an_error_is_in_the_result(code, source, name):
    result = code.run(f"kept = 1\n{source}" if name != "SyntaxError" else source)
    assert not result.success and not result.state_lost and result.error.name == name
    assert name in result.error.traceback and "\x1b" not in result.error.traceback
    assert name in result.as_text() and len(result.as_text()) < 3_000


def test_rich_results(code):
    seen = []
    result = code.run(
        """
from IPython.display import HTML, JSON, SVG, Latex, Markdown, display
display(Markdown("# Hi"), Latex("$x$"), JSON({"a": [1]}), SVG("<svg/>"))
display({"image/jpeg": "/9j/", "image/png": 7, "text/html": []}, raw=True)
HTML("<b>last</b>")
""",
        on_result=seen.append,
    )
    markdown, latex, json, svg, raw, html = result.results
    assert (markdown.markdown, latex.latex, json.json) == ("# Hi", "$x$", {"a": [1]})
    assert (svg.svg, raw.jpeg, raw.png, html.html) == (
        "<svg/>",
        b"\xff\xd8\xff",
        None,
        "<b>last</b>",
    )
    assert [each.is_main_result for each in result.results] == [False] * 5 + [True]
    assert seen == result.results
    assert [each.name for each in result._exhibits()] == ["plot-1.svg", "plot-2.jpg"]


def test_a_plot_is_a_file_of_the_tool(shared):
    source = "import matplotlib.pyplot as plt\nplt.plot([1, 4, 9])\nplt.show()"
    result = shared.call_mcp_tool("run_code", {"code": source})
    (plot,) = result.files
    assert plot.media_type == "image/png" and plot.data.startswith(PNG)
    assert result.text.endswith("[A plot was shown.]") and not result.is_error


def test_output_streams_while_it_runs_and_none_is_lost(shared):
    out, err = [], []

    def on_stdout(text):
        if not out:
            shared.fs.write("streamed", "")
        out.append(text)

    source = (
        UNTIL_TOLD.format("streamed") + "for n in range(300): print('é' * 9999)\nos.write(2, b'!')"
    )
    result = shared.code.run(source, on_stdout=on_stdout, on_stderr=err.append)
    assert "".join(out) == "waiting\n" + ("é" * 9999 + "\n") * 300 and err == ["!"]
    assert result.success and result.truncated


@pytest.mark.parametrize(
    "source",
    [
        "while True: print('x' * 10**6)",
        "while True: display({'text/html': 'x' * 10**6}, raw=True)",
        "import subprocess; subprocess.run(['sleep', '100'])",
        "import asyncio; await asyncio.sleep(100)",
        "import asyncio; await asyncio.sleep(0)\nwhile True: pass",
    ],
    ids=["printing", "displaying", "subprocess", "await", "busy-await"],
)
def test_a_time_out_keeps_the_state_and_bounds_the_output(code, source):
    code.run("kept = 'yes'")
    result = code.run(source, timeout=0.3)
    assert result.timed_out and result.error.name == "TimeoutError" and not result.state_lost
    assert len(result.model_dump_json()) < 10 * 2**20 and len(result.as_text()) < 8_000
    after = code.run("kept")
    assert (after.text, after.stdout) == ("'yes'", "")


def test_printing_more_than_fits_in_memory(code):
    result = code.run("for n in range(500): print(str(n % 10) * 10**6)")
    assert result.success and result.truncated and result.stdout.endswith("999\n")


def test_huge_displays_are_cut_down(code):
    result = code.run(
        """
display({"text/plain": "table", "text/html": "x" * 10**7}, raw=True)
for n in range(150): display(n)
"y" * 10**6
"""
    )
    assert result.truncated and (result.results[0].text, result.results[0].html) == ("table", None)
    assert len(result.results) == 101 and "characters left out" in result.text


def test_runs_queue_and_an_interrupt_stops_only_the_first(shared, server, meanwhile):
    running = meanwhile(shared.code, f"order = []\n{SPIN}")

    def post(verb, **body):
        return server.api.post(f"sessions/{shared.id}/workspace/code/{verb}", json=body).json()

    ids = [post("start", code=f"order.append({n}); order")["id"] for n in range(3)]
    post("interrupt", id=ids[1])
    shared.code.interrupt()
    assert running.result().error.name == "KeyboardInterrupt" and not running.result().timed_out
    results = [post("read", id=each, wait=30)["result"] for each in ids]
    assert results[1]["error"]["name"] == "KeyboardInterrupt"
    assert results[2]["results"][0]["text"] == "[0, 2]"
    assert post("read", id="gone")["error"]["code"] == "not_found"


def test_a_failing_callback_interrupts_its_cell(code):
    with pytest.raises(ZeroDivisionError):
        code.run(SPIN, timeout=600, on_stdout=lambda _: 1 / 0)
    assert code.run("1").text == "1"


def test_variables_reach_later_cells(shared):
    shared.code.run("import os; os.environ['OWN'] = 'mine'")
    look = "print(*map(os.getenv, ['LATE', 'OWN', 'OPENBLAS_NUM_THREADS']))"
    shared.env.set({"LATE": "here"})
    threads = 1 if shared.info().enforced.cpus else int(shared.code.run("os.cpu_count()").text)
    assert shared.code.run(look).stdout == f"here mine {threads}\n"
    shared.env.set({"LATE": None})
    assert shared.code.run(look).stdout.startswith("None mine")


def test_a_lost_kernel_is_replaced_and_the_result_says_so(shared, meanwhile):
    code = shared.code
    shared.fs.write("random.py", "raise SystemExit('This is not the standard module.')")
    stubborn = "import signal; signal.signal(signal.SIGINT, signal.SIG_IGN)\nwhile True: pass"
    result = code.run(stubborn, timeout=2)
    assert result.timed_out and result.state_lost and "are lost" in result.as_text()

    result = code.run("hoard = []\nwhile True: hoard.append(b'x' * 2**25)")
    assert result.state_lost and "memory" in result.error.value and result._is_failure()

    pid = code.run("import os; os.getpid()")
    assert pid.execution_count == 1 and not pid.state_lost
    shared.command.run(f"kill -9 {pid.text}; while [ -e /proc/{pid.text} ]; do sleep 0.01; done")
    assert code.run("x = 1").state_lost

    running = meanwhile(code, SPIN)
    code.restart()
    assert running.result().state_lost and "restarted" in running.result().error.value
    after = code.run("x")
    assert after.error.name == "NameError" and not after.state_lost
    shared.fs.delete("random.py")


def test_the_kernel_outlives_a_pause_and_the_server(tmp_path, meanwhile):
    with Server(tmp_path) as server:
        session_id = server.create(agent=None, workspace=True)
        with Stayline(server.url, KEY) as client:
            box = client.sessions.attach(session_id)
            box.code.run("x = 7")
            box.pause()
            box.resume()
            server.kill()
            server.start()
            assert box.code.run("x * 6").text == "42"
            box.delete()


async def test_async_and_embedded(client):
    smallest = Workspace(limits=Limits(memory_mb=96, processes=24))
    async with client.create_async_session(workspace=smallest) as box:
        printed = asyncio.Event()
        spinning = asyncio.create_task(box.code.run(SPIN, on_stdout=lambda _: printed.set()))
        await printed.wait()
        spinning.cancel()
        results = await asyncio.gather(*(box.code.run(f"print({n})") for n in range(10)))
        assert [result.stdout for result in results] == [f"{n}\n" for n in range(10)]


@pytest.mark.parametrize(
    ("program", "language", "source"),
    [
        ("node", "js", "console.log(require('path').basename(process.cwd()), 6 * 7)"),
        (
            "node",
            "JavaScript",
            "import p from 'path'; console.log(p.basename(await process.cwd()), 42)",
        ),
        ("Rscript", "R", "cat(basename(getwd()), 6 * 7, fill = TRUE)"),
        (
            "javac",
            "java",
            'var all = List.of("workspace", "42");\nSystem.out.println(String.join(" ", all));',
        ),
        (
            "javac",
            "java",
            'import java.util.List;\nclass Helper { static String brace = "{"; }\n'
            "public class App { public static void main(String[] a) {"
            'System.out.println("workspace 42"); } }',
        ),
    ],
)
def test_other_languages(code, program, language, source):
    need(program)
    result = code.run(source, language)
    assert (result.stdout, result.error, result.execution_count) == ("workspace 42\n", None, None)


@pytest.mark.parametrize(
    ("program", "language", "source", "name", "value"),
    [
        ("node", "js", "throw new TypeError('no')", "TypeError", "no"),
        ("node", "js", "process.exit(4)", "ExitError", "It exited with code 4."),
        ("Rscript", "r", "f <- function() stop('no')\nf()", "Error", "no"),
        ("javac", "java", "int x = 1 / 0;", "java.lang.ArithmeticException", "/ by zero"),
        ("javac", "java", "int x = y;", "CompileError", "cannot find symbol"),
        ("javac", "java", "void f() { g(); } f();", "CompileError", "cannot find symbol: method g"),
        ("javac", "java", "int f() {", "CompileError", "reached end of file while parsing"),
        ("Rscript", "r", "stop('\"é\\n')", "Error", '"é\n'),
    ],
)
def test_errors_in_other_languages(code, program, language, source, name, value):
    need(program)
    error = code.run(source, language).error
    assert error.name == name and error.value.startswith(value)


@pytest.mark.parametrize(
    ("program", "language", "define", "use", "spin", "leave"),
    [
        (
            "Rscript",
            "r",
            "x <- 21; twice <- function(n) n * 2; paste0 <- NULL",
            "cat(twice(x), Sys.getenv('WORD'))",
            "repeat {}",
            "quit()",
        ),
        (
            "javac",
            "java",
            "int x = 21; int twice(int n) { return n * 2; } twice(1); // A comment.",
            'System.out.print(twice(x) + " " + System.getenv("WORD"));',
            "while (true) {}",
            "System.exit(0);",
        ),
    ],
    ids=["r", "java"],
)
def test_r_and_java_keep_their_state(box, program, language, define, use, spin, leave):
    need(program)
    assert box.code.run(define, language).as_text() == "Done, with no output."
    box.env.set({"WORD": "a=é"})
    stopped = box.code.run(spin, language, timeout=2)
    assert stopped.timed_out and not stopped.state_lost
    assert box.code.run(f"{' ' * 200_000}{use}", language).stdout == "42 a=é"
    assert box.code.run("x", language).as_text().endswith("21")
    left = box.code.run(leave, language)
    assert left.success and left.state_lost
    assert not box.code.run(use, language).success


def test_a_script_times_out_and_r_draws(shared):
    need("node"), need("Rscript")
    assert shared.code.run("for (;;);", "js", timeout=0.3).timed_out
    (plot,) = shared.code.run("plot(1:3)", "r").results
    assert plot.png.startswith(PNG) and plot.png.endswith(b"IEND\xaeB`\x82")
    assert shared.code.run("1", "r").results == []
    assert shared.command.run("ls -d /tmp/cell-* Rplot*").stdout == ""


def test_what_is_missing_is_named(box):
    with pytest.raises(InvalidRequest, match="'python', 'javascript', 'r' or 'java'"):
        box.code.run("1", "cobol")
    box.fs.write("bin/python3", '#!/bin/sh\nexec /home/user/.venv/bin/python3 -S "$@"')
    box.command.run("chmod +x bin/python3")
    box.env.set({"PATH": "/workspace/bin"})
    with pytest.raises(MissingProgram, match=r"ipykernel.*`workspace` extra"):
        box.code.run("1")
    for language, program in [("js", "node"), ("r", "Rscript"), ("java", "java")]:
        with pytest.raises(MissingProgram, match=f"`{program}`"):
            box.code.run("1", language)


def test_a_cell_waits_out_a_pause(box):
    paused = threading.Event()

    def pause_once(_):
        if not paused.is_set():
            box.pause()
            paused.set()

    with ThreadPoolExecutor() as pool:
        running = pool.submit(box.code.run, UNTIL_TOLD.format("go"), on_stdout=pause_once)
        assert paused.wait(60)
        with pytest.raises(TimeoutError):
            running.result(0.3)
        box.resume()
        box.fs.write("go", "")
        assert running.result().success
