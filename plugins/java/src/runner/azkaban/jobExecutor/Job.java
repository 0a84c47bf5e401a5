package azkaban.jobExecutor;

import azkaban.utils.Props;

public interface Job {
    String getId();
    void run() throws Exception;
    void cancel() throws Exception;
    double getProgress() throws Exception;
    Props getJobGeneratedProperties();
    boolean isCanceled();
}
