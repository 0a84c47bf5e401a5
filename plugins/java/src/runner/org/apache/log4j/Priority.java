package org.apache.log4j;

public class Priority {
    private final int rank;
    private final String name;

    Priority(int rank, String name) {
        this.rank = rank;
        this.name = name;
    }

    public final int toInt() { return rank; }
    public boolean isGreaterOrEqual(Priority other) { return rank >= other.rank; }
    @Override public final String toString() { return name; }
}
