ARG BASE=python:3.12-slim

FROM ${BASE} AS build
# Empty for serving; cuda or train for those images.
ARG EXTRAS=""
RUN python3 -m venv /opt/undula
WORKDIR /source
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY service service
COPY training training
COPY models models
RUN /opt/undula/bin/pip install --no-cache-dir --constraint constraints.txt ".[formats${EXTRAS:+,$EXTRAS}]" \
    && /opt/undula/bin/pip uninstall --yes pip
# Numba's loops, compiled for any processor of this architecture, so that no container spends 12 s on them.
RUN NUMBA_CPU_NAME=generic NUMBA_CACHE_DIR=/opt/undula/numba \
    /opt/undula/bin/python -c "import undula; undula.load('duffing'); undula.load('waveforms')"

FROM ${BASE}
COPY --from=build /opt/undula /opt/undula
ENV PATH=/opt/undula/bin:$PATH UNDULA_HOST=0.0.0.0 UNDULA_PORT=8000 HOME=/tmp USER=undula
ENV NUMBA_CPU_NAME=generic NUMBA_CACHE_DIR=/tmp/numba
USER 10001:10001
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s \
    CMD ["python", "-c", "import os, urllib.request as r; r.build_opener(r.ProxyHandler({})).open(f'http://127.0.0.1:{os.environ[\"UNDULA_PORT\"]}/readyz')"]
# Numba reads its cache only from a folder that it may write.
ENTRYPOINT ["sh", "-c", "cp -R /opt/undula/numba /tmp; exec undula \"$@\"", "undula"]
CMD ["serve"]
