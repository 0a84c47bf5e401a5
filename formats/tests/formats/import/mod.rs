//! The YAML that an import writes, and what it makes of Azkaban's projects.

mod azkaban;
mod writing;
