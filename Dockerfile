# For a CPU: docker build -t oddframe .
# For a GPU: docker build -t oddframe:gpu --build-arg DEVICE=gpu .

FROM python:3.11-slim-bookworm
ARG DEVICE=cpu

# Dependencies first, so that a change to the source does not install them again.
COPY deploy/requirements-$DEVICE.txt /opt/oddframe/requirements.txt
RUN python -m venv /opt/oddframe \
    && /opt/oddframe/bin/pip install --no-cache-dir --no-deps --require-hashes \
        -r /opt/oddframe/requirements.txt

COPY pyproject.toml README.md LICENSE NOTICE /src/
COPY models /src/models
COPY service /src/service
# A checkout may be closed to other users, and pip keeps the modes of its files.
RUN chmod -R a+rX /src \
    && /opt/oddframe/bin/pip install --no-cache-dir --no-index --no-build-isolation /src \
    && rm -r /src

# A new named volume takes its owner from the folder that it is mounted on.
RUN groupadd --gid 10001 oddframe && useradd --uid 10001 --gid 10001 --create-home oddframe \
    && install -d -o oddframe -g oddframe \
        /data /cache /secrets/admin /secrets/grafana /secrets/metrics /secrets/redis
ENV PATH=/opt/oddframe/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    ORT_DISABLE_TELEMETRY=1 \
    HF_HUB_DISABLE_TELEMETRY=1 \
    XDG_CACHE_HOME=/cache \
    ODDFRAME_DATA_DIR=/data \
    ODDFRAME_HOST=0.0.0.0 \
    ODDFRAME_PORT=8000
USER 10001
WORKDIR /data
VOLUME ["/data", "/cache"]
EXPOSE 8000
HEALTHCHECK --interval=15s --timeout=5s --start-period=30s \
    CMD ["python", "-c", "import http.client, os; c = http.client.HTTPConnection('127.0.0.1', int(os.environ['ODDFRAME_PORT']), timeout=4); c.request('GET', '/healthz'); raise SystemExit(c.getresponse().status != 200)"]
CMD ["oddframe", "serve"]
