package azkaban.utils;

import java.io.File;
import java.io.FileInputStream;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.net.URI;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import java.util.Set;
import java.util.TreeMap;
import java.util.TreeSet;
import org.apache.log4j.Logger;

/** Text by key, over a parent's. Its signatures are those that jobs built for Azkaban link to. */
public class Props {
    private final Map<String, String> own = new TreeMap<>();
    private Props parent;
    private String source;

    public Props() {}

    public Props(Props parent) { this.parent = parent; }

    public Props(Props parent, String path) throws IOException { this(parent, new File(path)); }

    public Props(Props parent, File file) throws IOException {
        this(parent);
        if (!file.exists()) { return; }
        source = file.getPath();
        try (InputStream stream = new FileInputStream(file)) { load(stream); }
    }

    public Props(Props parent, InputStream stream) throws IOException {
        this(parent);
        load(stream);
    }

    /** An earlier map overrides a later one. */
    @SafeVarargs
    public Props(Props parent, Map<String, String>... maps) {
        this(parent);
        for (int i = maps.length - 1; i >= 0; i--) { own.putAll(maps[i]); }
    }

    public Props(Props parent, Properties... all) {
        this(parent);
        for (int i = all.length - 1; i >= 0; i--) { put(all[i]); }
    }

    public Props(Props parent, Props values) {
        this(parent);
        putAll(values);
    }

    public static Props of(String... pairs) { return of((Props) null, pairs); }

    public static Props of(Props parent, String... pairs) {
        if (pairs.length % 2 != 0) { throw new IllegalArgumentException("a key has no value"); }
        Props props = new Props(parent);
        for (int i = 0; i < pairs.length; i += 2) { props.put(pairs[i], pairs[i + 1]); }
        return props;
    }

    public static Props clone(Props other) {
        if (other == null) { return null; }
        Props copy = new Props(clone(other.parent));
        copy.putLocal(other);
        copy.source = other.source;
        return copy;
    }

    public static Props getInstance(Props parent, Props values, String source) {
        return new Props(parent, values).setSource(source);
    }

    private void load(InputStream stream) throws IOException {
        Properties properties = new Properties();
        properties.load(stream);
        put(properties);
    }

    public Props getParent() { return parent; }
    public void setParent(Props parent) { this.parent = parent; }
    public Props getEarliestAncestor() { return parent == null ? this : parent.getEarliestAncestor(); }
    public void setEarliestAncestor(Props oldest) { getEarliestAncestor().parent = oldest; }
    public String getSource() { return source; }
    public Props setSource(String source) { this.source = source; return this; }

    public boolean containsKey(Object key) {
        return key != null && (own.containsKey(key) || (parent != null && parent.containsKey(key)));
    }

    public String get(Object key) {
        return !containsKey(key) ? null : own.containsKey(key) ? own.get(key) : parent.get(key);
    }

    public boolean containsValue(Object value) { return getFlattened().containsValue(value); }
    public int size() { return getKeySet().size(); }
    public int localSize() { return own.size(); }
    public Set<String> localKeySet() { return own.keySet(); }
    public Set<String> getKeySet() { return new TreeSet<>(getFlattened().keySet()); }
    public Props local() { return new Props(null, own); }

    public String put(String key, String value) { return own.put(key, value); }
    public String put(String key, Integer value) { return put(key, value.toString()); }
    public String put(String key, Long value) { return put(key, value.toString()); }
    public String put(String key, Double value) { return put(key, value.toString()); }
    public void putLocal(Props other) { own.putAll(other.own); }
    public String removeLocal(Object key) { return own.remove(key); }
    public void clearLocal() { own.clear(); }

    public void put(Properties properties) {
        for (String key : properties.stringPropertyNames()) { own.put(key, properties.getProperty(key)); }
    }

    public void putAll(Map<? extends String, ? extends String> values) {
        if (values != null) { own.putAll(values); }
    }

    public void putAll(Props other) {
        if (other != null) { own.putAll(other.getFlattened()); }
    }

    public String getString(String key) {
        if (!containsKey(key)) {
            throw new UndefinedPropertyException("the property '" + key + "' is not set");
        }
        return get(key);
    }

    public String getString(String key, String other) { return containsKey(key) ? get(key) : other; }
    public boolean getBoolean(String key) { return Boolean.parseBoolean(getString(key).trim()); }
    public boolean getBoolean(String key, boolean other) { return containsKey(key) ? getBoolean(key) : other; }
    public int getInt(String key) { return Integer.parseInt(getString(key).trim()); }
    public int getInt(String key, int other) { return containsKey(key) ? getInt(key) : other; }
    public long getLong(String key) { return Long.parseLong(getString(key).trim()); }
    public long getLong(String key, long other) { return containsKey(key) ? getLong(key) : other; }
    public double getDouble(String key) { return Double.parseDouble(getString(key).trim()); }
    public double getDouble(String key, double other) { return containsKey(key) ? getDouble(key) : other; }
    public URI getUri(String key) { return getUri(key, false); }
    public URI getUri(String key, URI other) { return getUri(key, other, false); }
    public URI getUri(String key, URI other, Boolean asFolder) { return containsKey(key) ? getUri(key, asFolder) : other; }
    public URI getUri(String key, String other) { return URI.create(getString(key, other)); }
    public Class<?> getClass(String key, Class<?> other) { return containsKey(key) ? getClass(key) : other; }

    public URI getUri(String key, Boolean asFolder) {
        String text = getString(key);
        return text == null ? null : URI.create(asFolder && !text.endsWith("/") ? text + "/" : text);
    }

    public Class<?> getClass(String key) { return getClass(key, true, Props.class.getClassLoader()); }

    public Class<?> getClass(String key, boolean initialize, ClassLoader loader) {
        try {
            return Class.forName(getString(key), initialize, loader);
        } catch (ClassNotFoundException absent) {
            throw new IllegalArgumentException(absent);
        }
    }

    public List<String> getStringList(String key) { return getStringList(key, "\\s*,\\s*"); }

    public List<String> getStringListFromCluster(String key) {
        List<String> items = new ArrayList<>(getStringList(key, "\\s*;\\s*"));
        items.removeIf(String::isEmpty);
        return items;
    }

    public List<String> getStringList(String key, String separator) {
        String text = get(key) == null ? "" : get(key).trim();
        return text.isEmpty() ? new ArrayList<>() : Arrays.asList(text.split(separator));
    }

    public List<String> getStringList(String key, List<String> other) {
        return containsKey(key) ? getStringList(key) : other;
    }

    public List<String> getStringList(String key, List<String> other, String separator) {
        return containsKey(key) ? getStringList(key, separator) : other;
    }

    public Map<String, String> getFlattened() {
        Map<String, String> all = parent == null ? new TreeMap<>() : parent.getFlattened();
        all.putAll(own);
        return all;
    }

    /** The keys lose their prefix. */
    public Map<String, String> getMapByPrefix(String prefix) {
        Map<String, String> found = new TreeMap<>();
        getFlattened().forEach((key, value) -> {
            if (prefix != null && key.startsWith(prefix)) { found.put(key.substring(prefix.length()), value); }
        });
        return found;
    }

    public Properties toProperties() { return properties(own); }
    public Properties toAllProperties() { return properties(getFlattened()); }

    private static Properties properties(Map<String, String> values) {
        Properties properties = new Properties();
        values.forEach((key, value) -> {
            if (value != null) { properties.put(key, value); }
        });
        return properties;
    }

    public void storeLocal(OutputStream stream) throws IOException { toProperties().store(stream, null); }
    public void storeFlattened(OutputStream stream) throws IOException { toAllProperties().store(stream, null); }
    public void storeLocal(File file) throws IOException { local().storeFlattened(file); }

    public void storeFlattened(File file) throws IOException {
        try (OutputStream stream = new FileOutputStream(file)) { storeFlattened(stream); }
    }

    public void logProperties(Logger logger, String heading) {
        logger.info(heading);
        getFlattened().forEach((key, value) -> logger.info("  " + key + "=" + value));
    }

    @Override public boolean equals(Object other) {
        return other instanceof Props && getFlattened().equals(((Props) other).getFlattened());
    }

    @Override public int hashCode() { return getFlattened().hashCode(); }
    @Override public String toString() { return getFlattened().toString(); }
}
