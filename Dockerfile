ARG BASE=python:3.13-slim

FROM ${BASE} AS build
# Extras to install, separated by commas: --build-arg EXTRAS=confluent
ARG EXTRAS=
COPY . /source
RUN python -m venv /opt/streamcot \
    && /opt/streamcot/bin/pip install --no-cache-dir "/source${EXTRAS:+[$EXTRAS]}" \
    && /opt/streamcot/bin/pip uninstall --yes pip setuptools \
    && cd /opt/streamcot/lib/*/site-packages \
    && rm -rf /opt/streamcot/share pyarrow/include pyarrow/*flight* \
    && find . -type d -name tests -prune -exec rm -r {} +

FROM ${BASE}
RUN useradd --uid 10001 --no-create-home --home-dir /state streamcot && install -d -o streamcot /state
COPY --from=build /opt/streamcot /opt/streamcot
ENV PATH=/opt/streamcot/bin:$PATH STREAMCOT_HOST=0.0.0.0
USER 10001
# State goes under the working directory by default.
WORKDIR /state
VOLUME /state
EXPOSE 9464
HEALTHCHECK --start-period=30s CMD python -c "from http.client import HTTPConnection as To; \
    port = To('127.0.0.1', ${STREAMCOT_PORT:-9464}); port.request('GET', '/healthz'); exit(port.getresponse().status != 200)"
ENTRYPOINT ["streamcot"]
CMD ["run"]
