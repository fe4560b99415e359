FROM python:3.14-slim AS build
WORKDIR /source
COPY . .
RUN python -m venv /opt/unskew && /opt/unskew/bin/pip install --no-cache-dir -c constraints.txt .

FROM python:3.14-slim
RUN useradd --uid 10001 --create-home unskew && install -d -o unskew /data
COPY --from=build /opt/unskew /opt/unskew
ENV PATH=/opt/unskew/bin:$PATH \
    UNSKEW_DATA_DIR=/data/state \
    UNSKEW_MONITOR_HOST=0.0.0.0 \
    UNSKEW_MONITOR_PORT=9464 \
    NUMBA_CACHE_DIR=/data/compiled
USER 10001
WORKDIR /data
VOLUME /data
HEALTHCHECK --interval=5s --start-period=120s \
    CMD ["python", "-c", "import urllib.request as web; web.urlopen('http://127.0.0.1:9464/readyz', timeout=4)"]
ENTRYPOINT ["unskew"]
CMD ["worker"]
