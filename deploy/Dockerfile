# From the repository's root: docker build --file deploy/Dockerfile --tag dragoman .

FROM python:3.13-slim AS build
WORKDIR /build
COPY pyproject.toml constraints.txt README.md ./
COPY gateway gateway
COPY adapters adapters
RUN python -m pip wheel --no-deps --wheel-dir dist . \
    && python -m venv --without-pip /opt/dragoman \
    && python -m pip --python /opt/dragoman/bin/python install --constraint constraints.txt dist/*.whl

FROM python:3.13-slim
COPY --from=build /opt/dragoman /opt/dragoman
RUN install --directory --owner 65532 --group 65532 /data
# A number, so that Kubernetes can verify runAsNonRoot.
USER 65532:65532
# Beyond loopback the gateway starts only with authentication, or with --auth passthrough.
ENV PATH=/opt/dragoman/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    XDG_STATE_HOME=/data \
    DRAGOMAN_LISTEN=0.0.0.0:8700
VOLUME /data
EXPOSE 8700
ENTRYPOINT ["dragoman"]
CMD ["serve"]
