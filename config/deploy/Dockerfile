# From the root of the checkout: docker build -f config/deploy/Dockerfile -t codeweir .

FROM python:3.13-slim AS build
RUN apt-get update && apt-get install -y --no-install-recommends npm
COPY . /source
RUN python -m venv /opt/codeweir && /opt/codeweir/bin/pip install --no-cache-dir "/source[postgres,documents]"

FROM python:3.13-slim
# The client programs are for `codeweir database backup`. Add here whatever your stdio servers need, such as npm.
RUN apt-get update && apt-get install -y --no-install-recommends postgresql-client tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home --home-dir /var/lib/codeweir codeweir
COPY --from=build /opt/codeweir /opt/codeweir
ENV PATH=/opt/codeweir/bin:$PATH \
    CODEWEIR_CONFIG_DIR=/etc/codeweir \
    CODEWEIR_DATA_DIR=/var/lib/codeweir/data \
    CODEWEIR_CACHE_DIR=/var/lib/codeweir/cache
USER codeweir
VOLUME /var/lib/codeweir
EXPOSE 8080
HEALTHCHECK --interval=10s --start-period=30s \
    CMD ["python", "-c", "import urllib.request as r; r.build_opener(r.ProxyHandler({})).open('http://127.0.0.1:8080/ready')"]
# tini reaps the processes that stdio servers leave behind.
ENTRYPOINT ["tini", "--", "codeweir"]
CMD ["start", "--host", "0.0.0.0"]
