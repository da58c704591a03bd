# The project's image: collector, webhook, gc, the S3 proxy, and the interpreter that --runtime-image stages.
FROM python:3.13-slim AS build
RUN apt-get update && apt-get install -y --no-install-recommends npm && pip install --no-cache-dir patchelf
# npm fetches the web UI's libraries, from the mirror that this may name.
ARG NPM_CONFIG_REGISTRY
COPY . /source
RUN pip install --no-cache-dir '/source[server]' \
 && python3 -I -m kubectl_lineage.server.runtime /opt/lineage \
 && pip uninstall --yes patchelf

FROM python:3.13-slim
COPY --from=build /usr/local /usr/local
COPY --from=build /opt/lineage /opt/lineage
USER 65532:65532
ENTRYPOINT ["kubectl-lineage"]
