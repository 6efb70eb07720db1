# Any Debian or Ubuntu image with Python 3.10 or 3.11 and its venv module: MXNet needs a NumPy
# that has no wheels for later ones.
ARG BASE=python:3.11-slim
FROM $BASE

RUN apt-get update \
 && apt-get install -y --no-install-recommends libgomp1 libquadmath0 \
 && apt-get clean && rm -rf /var/lib/apt/lists/* \
 && useradd --create-home --uid 10001 buildcheck

ENV PATH=/opt/buildcheck/bin:$PATH BUILDCHECK_CACHE=/var/cache/buildcheck
ARG PIP_INDEX_URL
COPY . /tmp/source
# The reference wheel is cached, so that no network is needed, and shares the installed files.
RUN python3 -m venv /opt/buildcheck \
 && pip install --no-cache-dir '/tmp/source[mxnet]' \
 && buildcheck references fetch mxnet==1.9.1 \
 && cp -alf /opt/buildcheck/lib/python3*/site-packages/mxnet $BUILDCHECK_CACHE/wheels/mxnet-1.9.1/ \
 && rm -rf /tmp/source $BUILDCHECK_CACHE/dependencies $BUILDCHECK_CACHE/unfinished \
 && chown buildcheck $BUILDCHECK_CACHE $BUILDCHECK_CACHE/wheels

USER 10001
WORKDIR /home/buildcheck
ENTRYPOINT ["buildcheck"]
CMD ["diagnose"]
