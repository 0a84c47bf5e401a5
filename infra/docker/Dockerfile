# From the repository's root: docker build -f infra/docker/Dockerfile -t millrace .
FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/src/target \
    cargo install --locked --path cli --root /out

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates curl tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --create-home millrace \
    && install -d -o millrace -g millrace -m 0700 /var/lib/millrace
COPY --from=build /out/bin/millrace /usr/local/bin/millrace
USER 10001:10001
WORKDIR /home/millrace
VOLUME /var/lib/millrace
EXPOSE 8080
# An agent's supervisors detach themselves, so something must reap them.
ENTRYPOINT ["tini", "--", "millrace"]
CMD ["--help"]
