package millrace;

import azkaban.utils.Props;
import java.io.FileInputStream;
import java.io.FileOutputStream;
import java.io.InputStream;
import java.io.OutputStream;
import java.lang.reflect.Constructor;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.nio.charset.StandardCharsets;
import java.util.Enumeration;
import java.util.Map;
import java.util.Properties;
import java.util.StringJoiner;

/** `Runner CLASS METHOD CANCEL_METHOD`: builds the class from $JOB_PROP_FILE and calls its method. */
public final class Runner {
    private static volatile boolean finished;

    public static void main(String[] arguments) {
        try {
            run(Class.forName(arguments[0]), arguments[1], arguments[2]);
        } catch (Throwable thrown) {
            finished = true;
            boolean wrapped = thrown instanceof InvocationTargetException;
            // As the JVM words it, but without waiting for the threads that the job has left.
            System.err.print("Exception in thread \"main\" ");
            (wrapped ? thrown.getCause() : thrown).printStackTrace();
            System.exit(1);
        }
    }

    private static void run(Class<?> type, String methodName, String cancelName) throws Exception {
        Properties properties = new Properties();
        try (InputStream file = new FileInputStream(System.getenv("JOB_PROP_FILE"))) {
            properties.load(file);
        }
        sendLogToConsole();
        Method method = find(type, methodName);
        if (method == null) {
            throw new NoSuchMethodException(type.getName() + " has no public " + methodName + "()");
        }
        Object job = build(type, properties);
        Method cancel = find(type, cancelName);
        if (cancel != null) {
            Runtime.getRuntime().addShutdownHook(new Thread(() -> cancel(job, cancel)));
        }
        method.invoke(job);
        finished = true;
        Method generated = find(type, "getJobGeneratedProperties");
        if (generated != null) {
            writeOutputs(generated.invoke(job));
        }
    }

    private static Method find(Class<?> type, String name) {
        try {
            Method method = type.getMethod(name);
            method.setAccessible(true);
            return method;
        } catch (NoSuchMethodException absent) {
            return null;
        }
    }

    private static Object build(Class<?> type, Properties properties) throws Exception {
        String name = System.getenv().getOrDefault("JOB_NAME", System.getenv("MILLRACE_JOB"));
        Props props = new Props(null, properties);
        Class<?>[][] signatures = {
            {String.class, Props.class},
            {String.class, Props.class, Props.class},
            {String.class, Properties.class},
            {String.class, Map.class},
            {String.class},
            {},
        };
        for (Class<?>[] signature : signatures) {
            Constructor<?> constructor;
            try {
                constructor = type.getConstructor(signature);
            } catch (NoSuchMethodException absent) {
                continue;
            }
            Object[] values = new Object[signature.length];
            for (int i = 0; i < values.length; i++) {
                values[i] = i == 0 ? name : signature[i] == Props.class ? props : properties;
            }
            constructor.setAccessible(true);
            return constructor.newInstance(values);
        }
        throw new NoSuchMethodException(type.getName() + " needs a public constructor of (String, Props),"
            + " (String, Props, Props), (String, Properties), (String, Map), (String) or ()");
    }

    private static void cancel(Object job, Method cancel) {
        try {
            if (!finished) {
                cancel.invoke(job);
            }
        } catch (ReflectiveOperationException failure) {
            failure.printStackTrace();
        }
    }

    /** A real log4j that nothing has configured would drop every line. */
    private static void sendLogToConsole() {
        try {
            org.apache.log4j.Logger root = org.apache.log4j.Logger.getRootLogger();
            Object appenders = root.getClass().getMethod("getAllAppenders").invoke(root);
            if (!((Enumeration<?>) appenders).hasMoreElements()) {
                Class.forName("org.apache.log4j.BasicConfigurator").getMethod("configure").invoke(null);
                root.setLevel(org.apache.log4j.Level.INFO);
            }
        } catch (ReflectiveOperationException | LinkageError notLog4j) {
            // It is our stand-in, or a bridge to another library.
        }
    }

    private static void writeOutputs(Object generated) throws Exception {
        if (generated == null) {
            return;
        }
        // A Props gives only its own entries: its parent is often the job's whole configuration.
        Map<?, ?> outputs = (Map<?, ?>) (generated instanceof Map
            ? generated
            : generated.getClass().getMethod("toProperties").invoke(generated));
        StringJoiner json = new StringJoiner(",", "{", "}");
        outputs.forEach((key, value) -> {
            if (value != null) {
                json.add(quoted(key) + ":" + quoted(value));
            }
        });
        try (OutputStream file = new FileOutputStream(System.getenv("JOB_OUTPUT_PROP_FILE"))) {
            file.write(json.toString().getBytes(StandardCharsets.UTF_8));
        }
    }

    private static String quoted(Object value) {
        StringBuilder text = new StringBuilder("\"");
        for (char c : value.toString().toCharArray()) {
            boolean plain = c >= ' ' && c != '"' && c != '\\';
            text.append(plain ? String.valueOf(c) : String.format("\\u%04x", (int) c));
        }
        return text.append('"').toString();
    }
}
