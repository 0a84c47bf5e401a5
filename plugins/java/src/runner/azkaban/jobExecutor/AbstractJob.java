package azkaban.jobExecutor;

import azkaban.utils.Props;
import org.apache.log4j.Logger;

/** The base class of many jobs built for Azkaban. */
public abstract class AbstractJob implements Job {
    public static final String JOB_TYPE = "type", JOB_CLASS = "job.class", JOB_PATH = "job.path",
        JOB_FULLPATH = "job.fullpath", JOB_ID = "job.id";

    private final String id;
    private final Logger log;
    private volatile double progress;

    protected AbstractJob(String id, Logger log) {
        this.id = id;
        this.log = log;
    }

    @Override public String getId() { return id; }
    @Override public abstract void run() throws Exception;
    @Override public void cancel() throws Exception {}
    @Override public boolean isCanceled() { return false; }
    @Override public double getProgress() { return progress; }
    @Override public Props getJobGeneratedProperties() { return new Props(); }
    public void setProgress(double progress) { this.progress = progress; }

    public Logger getLog() { return log; }
    public void debug(String message) { log.debug(message); }
    public void debug(String message, Throwable cause) { log.debug(message, cause); }
    public void info(String message) { log.info(message); }
    public void info(String message, Throwable cause) { log.info(message, cause); }
    public void warn(String message) { log.warn(message); }
    public void warn(String message, Throwable cause) { log.warn(message, cause); }
    public void error(String message) { log.error(message); }
    public void error(String message, Throwable cause) { log.error(message, cause); }
}
