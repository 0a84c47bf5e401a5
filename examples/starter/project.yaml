# Every flow of the project inherits these keys.
timezone: UTC
defaults: { timeout: 1h }
# On a server, say where jobs run, unless the team has a default pool:
# pool: main
