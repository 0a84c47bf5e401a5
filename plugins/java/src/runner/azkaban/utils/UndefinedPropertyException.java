package azkaban.utils;

public class UndefinedPropertyException extends RuntimeException {
    private static final long serialVersionUID = 1;

    public UndefinedPropertyException(String message) { super(message); }
}
