package org.apache.log4j;

public class Level extends Priority {
    public static final Level OFF = new Level(Integer.MAX_VALUE, "OFF");
    public static final Level FATAL = new Level(50000, "FATAL");
    public static final Level ERROR = new Level(40000, "ERROR");
    public static final Level WARN = new Level(30000, "WARN");
    public static final Level INFO = new Level(20000, "INFO");
    public static final Level DEBUG = new Level(10000, "DEBUG");
    public static final Level TRACE = new Level(5000, "TRACE");
    public static final Level ALL = new Level(Integer.MIN_VALUE, "ALL");

    private Level(int rank, String name) { super(rank, name); }
}
