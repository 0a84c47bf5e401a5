package org.apache.log4j;

import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;

public class Logger extends Category {
    private static final Map<String, Logger> BY_NAME = new ConcurrentHashMap<>();

    protected Logger(String name) { super(name); }

    public static Logger getLogger(String name) { return BY_NAME.computeIfAbsent(name, Logger::new); }
    public static Logger getLogger(Class<?> type) { return getLogger(type.getName()); }
    public static Logger getRootLogger() { return getLogger("root"); }
}
