# From the top of the checkout: docker build --file deploy/Dockerfile --tag penstock .
ARG BASE=debian:bookworm-slim

FROM ${BASE} AS build
RUN apt-get update \
 && apt-get install --yes --no-install-recommends ca-certificates curl
WORKDIR /source
COPY . .
# The cache keeps the tools and the compiler's results from one build to the next.
RUN --mount=type=cache,target=/var/cache/penstock \
    archive=$(./dev package) \
 && mkdir /unpacked \
 && ./dev exec tar --extract --file "$archive" --directory /unpacked --strip-components=1

FROM ${BASE}
RUN apt-get update \
 && apt-get install --yes --no-install-recommends ca-certificates tzdata \
 && rm -rf /var/lib/apt/lists/* \
 && useradd --uid 10001 --user-group --home-dir /var/lib/penstock --no-create-home penstock \
 && install --directory --owner penstock --group penstock --mode 700 /var/lib/penstock
COPY --from=build /unpacked /usr/local
# By number, so that an orchestrator can tell that it is not root.
USER 10001:10001
ENV PENSTOCK_HOME=/var/lib/penstock
WORKDIR /var/lib/penstock
VOLUME /var/lib/penstock
ENTRYPOINT ["penstock"]
CMD ["--help"]
