# From the repository's root: docker build -f deploy/Dockerfile -t clustercontroller .
# hack/nodes/image.ts assembles the tests' image from this file, and refuses an instruction that it does not know.

# The bundle is the same on every platform, so a build for another one needs no emulation.
FROM --platform=$BUILDPLATFORM docker.io/library/node:22-bookworm-slim AS build
WORKDIR /src
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts --no-audit --no-fund
COPY hack/build.mjs hack/install.mjs hack/load-bundle.mjs hack/cache-bundle.mjs hack/
COPY src src
COPY bin bin
COPY LICENSE ./
# The daemon's user must be able to read these, whatever the umask of the checkout.
RUN node hack/build.mjs && rm -f dist/*.map dist/*.cache && chmod -R a+rX bin dist package.json LICENSE

FROM gcr.io/distroless/nodejs22-debian12:nonroot
LABEL org.opencontainers.image.title=clustercontroller
LABEL org.opencontainers.image.licenses=Apache-2.0
WORKDIR /app
COPY --from=build /src/package.json /src/LICENSE ./
COPY --from=build /src/bin bin
COPY --from=build /src/dist dist
# By number, or the kubelet cannot verify runAsNonRoot.
USER 65532:65532
# The base has no /usr/bin/env for the executable's first line.
ENTRYPOINT ["/nodejs/bin/node", "/app/bin/clustercontroller"]
