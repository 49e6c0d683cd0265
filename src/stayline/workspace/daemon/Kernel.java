import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.stream.Collectors.joining;

import java.io.*;
import java.util.*;
import java.util.regex.Pattern;
import jdk.jshell.*;
import sun.misc.Signal;

/** The Java kernel: JShell, in this one process. It speaks as interpreter.py describes. */
public class Kernel {
    static final int MAX_CHARS = 20_000;
    static final Pattern LAST_SEMICOLON = Pattern.compile(";(?:\\s++|//.*+|/\\*(?s:.*?)\\*/)*+\\z");
    static final JShell shell = JShell.builder().executionEngine("local").build();
    static PrintStream replies;
    static volatile boolean interrupted;

    public static void main(String[] imports) throws Exception {
        replies = new PrintStream(new FileOutputStream("/dev/fd/3"), true, UTF_8);
        var cells = new DataInputStream(new BufferedInputStream(new FileInputStream("/dev/fd/4")));
        for (var name : imports) shell.eval("import " + name + ";");
        Signal.handle(new Signal("INT"), signal -> {
            interrupted = true;
            shell.stop();
        });
        replies.println("{\"done\":{\"ready\":true}}");
        while (true) {
            int count = cells.readInt();
            var code = readText(cells);
            while (--count > 0) setVariable(readText(cells).split("=", 2));
            interrupted = false;
            var error = run(code);
            System.out.flush();
            System.err.flush();
            replies.println("{\"done\":{\"error\":" + error + "}}");
        }
    }

    static String readText(DataInputStream cells) throws IOException {
        return new String(cells.readNBytes(cells.readInt()), UTF_8);
    }

    /** Java has no setenv, so this writes to the map behind System.getenv. */
    @SuppressWarnings("unchecked")
    static void setVariable(String[] entry) throws ReflectiveOperationException {
        var field = System.getenv().getClass().getDeclaredField("m");
        field.setAccessible(true);
        var variables = (Map<String, String>) field.get(System.getenv());
        if (entry.length == 1) variables.remove(entry[0]);
        else variables.put(entry[0], entry[1]);
    }

    /** Returns its error as JSON, or null. A last expression with no semicolon is its result. */
    static String run(String code) {
        String value = null;
        for (var rest = code; !rest.isBlank(); ) {
            var next = shell.sourceCodeAnalysis().analyzeCompletion(rest);
            if (next.completeness() == SourceCodeAnalysis.Completeness.EMPTY) break;
            boolean whole = next.completeness().isComplete();
            var source = whole ? next.source() : rest;
            rest = whole ? next.remaining() : "";
            for (var event : shell.eval(source)) {
                if (event.causeSnippet() != null) continue;
                var error = errorIn(event);
                if (error != null) return error;
                value = event.snippet().subKind().hasValue() ? event.value() : null;
            }
            if (interrupted) return failure("KeyboardInterrupt", "It was interrupted.", "");
        }
        if (value != null && !LAST_SEMICOLON.matcher(code).find()) {
            replies.printf("{\"result\":{\"is_main_result\":true,\"text\":%s}}%n", quoted(value));
        }
        return null;
    }

    static String errorIn(SnippetEvent event) {
        var snippet = event.snippet();
        if (event.exception() instanceof EvalException) {
            var thrown = (EvalException) event.exception();
            var name = thrown.getExceptionClassName();
            var message = Objects.toString(thrown.getMessage(), "");
            return failure(name, message, name + ": " + message + "\n" + snippet.source().strip());
        }
        if (event.exception() instanceof UnresolvedReferenceException) {
            var used = ((UnresolvedReferenceException) event.exception()).getSnippet();
            var names = shell.unresolvedDependencies(used).collect(joining(", "));
            return failure("CompileError", "cannot find symbol: " + names, used.source().strip());
        }
        if (event.status() != Snippet.Status.REJECTED) return null;
        var problems = shell.diagnostics(snippet).filter(Diag::isError);
        var message = problems.map(each -> each.getMessage(Locale.ROOT)).findFirst();
        return failure("CompileError", message.orElse("It is not Java."), snippet.source().strip());
    }

    static String failure(String name, String value, String traceback) {
        var form = "{\"name\":%s,\"value\":%s,\"traceback\":%s}";
        return String.format(form, quoted(name), quoted(value), quoted(traceback));
    }

    static String quoted(String text) {
        var json = new StringBuilder("\"");
        for (char each : text.substring(0, Math.min(text.length(), MAX_CHARS)).toCharArray()) {
            boolean plain = each >= ' ' && each != '"' && each != '\\';
            json.append(plain ? each : String.format("\\u%04x", (int) each));
        }
        return json.append('"').toString();
    }
}
