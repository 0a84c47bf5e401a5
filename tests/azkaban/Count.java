import azkaban.jobExecutor.AbstractJob;
import azkaban.utils.Props;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.Map;
import java.util.Properties;
import org.apache.log4j.Logger;

/** Jobs as people write them for Azkaban. */
public class Count extends AbstractJob {
    private final Props props;

    public Count(String name, Props props) {
        super(name, Logger.getLogger(Count.class));
        this.props = props;
    }

    @Override public void run() { info(getId() + " counts " + props.getStringList("tables")); }

    @Override public Props getJobGeneratedProperties() {
        return Props.of(props, "rows", "" + (props.getInt("base") + 1), "note", props.getString("note"));
    }

    public static class Main {
        public static void main(String[] args) {
            System.out.println(String.join("|", args) + " " + System.getProperty("azkaban.jobid") + System.getProperty("own"));
        }
    }

    public static class Two {
        public Two(String name, Props system, Props own) { System.out.println("two " + own.get("rows")); }
        public void go() {}
    }

    public static class Plain {
        public Plain(String name, Properties own) { System.out.println("plain " + own.get("rows")); }
        public static void run() {}
    }

    public static class Mapped {
        public Mapped(String name, Map<String, String> own) { System.out.println("mapped " + own.get("rows")); }
        public void run() {}
    }

    public static class Named {
        public Named(String name) { System.out.println("named " + name); }
        public void run() { throw new IllegalStateException("no input"); }
    }

    public static class Slow {
        public void run() throws Exception { note("running"); Thread.sleep(600_000); }
        public void cancel() throws Exception { note("cancelled"); }

        private void note(String file) throws Exception {
            Files.write(Paths.get(System.getenv("NOTES"), file), "yes\n".getBytes());
        }
    }
}
