package org.apache.log4j;

/** Enough of log4j 1 for a job that brings none: lines go to standard output. */
public class Category {
    private final String name;
    private volatile Level level;

    Category(String name) { this.name = name; }

    public final String getName() { return name; }
    public final Level getLevel() { return level; }
    public void setLevel(Level level) { this.level = level; }

    public Level getEffectiveLevel() {
        Level ofRoot = Logger.getRootLogger().getLevel();
        return level != null ? level : ofRoot != null ? ofRoot : Level.INFO;
    }

    public boolean isEnabledFor(Priority priority) { return priority.isGreaterOrEqual(getEffectiveLevel()); }
    public boolean isTraceEnabled() { return isEnabledFor(Level.TRACE); }
    public boolean isDebugEnabled() { return isEnabledFor(Level.DEBUG); }
    public boolean isInfoEnabled() { return isEnabledFor(Level.INFO); }

    public void log(Priority priority, Object message, Throwable cause) {
        if (isEnabledFor(priority)) {
            System.out.println(priority + " " + message);
            if (cause != null) { cause.printStackTrace(System.out); }
        }
    }

    public void log(Priority priority, Object message) { log(priority, message, null); }
    public void log(String caller, Priority priority, Object message, Throwable cause) { log(priority, message, cause); }
    public void trace(Object message) { log(Level.TRACE, message); }
    public void trace(Object message, Throwable cause) { log(Level.TRACE, message, cause); }
    public void debug(Object message) { log(Level.DEBUG, message); }
    public void debug(Object message, Throwable cause) { log(Level.DEBUG, message, cause); }
    public void info(Object message) { log(Level.INFO, message); }
    public void info(Object message, Throwable cause) { log(Level.INFO, message, cause); }
    public void warn(Object message) { log(Level.WARN, message); }
    public void warn(Object message, Throwable cause) { log(Level.WARN, message, cause); }
    public void error(Object message) { log(Level.ERROR, message); }
    public void error(Object message, Throwable cause) { log(Level.ERROR, message, cause); }
    public void fatal(Object message) { log(Level.FATAL, message); }
    public void fatal(Object message, Throwable cause) { log(Level.FATAL, message, cause); }
}
