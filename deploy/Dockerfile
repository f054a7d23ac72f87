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
COPY LICENSE tsconfig.json ./
# The daemon's user must be able to read these, whatever the umask of the checkout.
RUN node hack/build.mjs && rm -f dist/*.map dist/*.cache && chmod -R a+rX bin dist package.json LICENSE

FROM scratch AS archives-amd64
ADD --checksum=sha256:97dbeb971be4ac4b27e3839976d9564c0fb35c6f3b1da89dd1e292d236af4096 \
  https://get.helm.sh/helm-v4.2.0-linux-amd64.tar.gz /helm.tar.gz
ADD --checksum=sha256:029a7f0f4e1932c52a0476cf02a0fd855c0bb85694b82c338fc648dcb53a819d \
  https://github.com/kubernetes-sigs/kustomize/releases/download/kustomize/v5.8.1/kustomize_v5.8.1_linux_amd64.tar.gz /kustomize.tar.gz

FROM scratch AS archives-arm64
ADD --checksum=sha256:1f8de130dfbd04de64978e7b852a7a547be1404956a366608276d2520b678670 \
  https://get.helm.sh/helm-v4.2.0-linux-arm64.tar.gz /helm.tar.gz
ADD --checksum=sha256:0953ea3e476f66d6ddfcd911d750f5167b9365aa9491b2326398e289fef2c142 \
  https://github.com/kubernetes-sigs/kustomize/releases/download/kustomize/v5.8.1/kustomize_v5.8.1_linux_arm64.tar.gz /kustomize.tar.gz

FROM archives-$TARGETARCH AS archives

FROM --platform=$BUILDPLATFORM docker.io/library/debian:12-slim AS programs
WORKDIR /programs
COPY --from=archives /helm.tar.gz /kustomize.tar.gz ./
RUN tar -xzof helm.tar.gz --strip-components=1 && tar -xzof kustomize.tar.gz && chmod 755 helm kustomize

FROM docker.io/library/node:22-bookworm-slim AS node

# Debian brings sh, through which git runs ssh, and prlimit and setpriv, which restrain the other programs.
FROM docker.io/library/debian:12-slim AS base
RUN apt-get update \
  && apt-get install --yes --no-install-recommends ca-certificates git openssh-client tini \
  && rm -rf /var/lib/apt/lists/*
# ssh does not run for a user who has no name.
RUN useradd --uid=65532 --no-user-group --no-log-init --shell=/usr/sbin/nologin nonroot
COPY --from=node /usr/local/bin/node /nodejs/bin/
COPY --from=node /usr/local/LICENSE /nodejs/
COPY --from=programs /programs/helm /programs/kustomize /usr/local/bin/

FROM base
LABEL org.opencontainers.image.title=clustercontroller
LABEL org.opencontainers.image.licenses=Apache-2.0
WORKDIR /app
COPY --from=build /src/package.json /src/LICENSE ./
COPY --from=build /src/bin bin
COPY --from=build /src/dist dist
# By number, or the kubelet cannot verify runAsNonRoot.
USER 65532:65532
# When git is stopped, its children fall to the first process. Node.js would leave them as zombies.
ENTRYPOINT ["/usr/bin/tini", "-s", "--", "/nodejs/bin/node", "/app/bin/clustercontroller"]
