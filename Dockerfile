FROM python:3.11-slim

# On Linux the default torch brings several GB of CUDA libraries, so take its CPU build first.
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1

WORKDIR /opt/lrviz
COPY requirements.txt requirements-no-deps.txt ./
RUN pip install --no-deps --index-url "$TORCH_INDEX" "$(grep '^torch==' requirements.txt)"
RUN pip install -r requirements.txt
RUN pip install --no-deps -r requirements-no-deps.txt
COPY pyproject.toml README.md ./
COPY lrviz lrviz
RUN pip install --no-deps .

RUN useradd --create-home --uid 10001 lrviz
USER 10001
WORKDIR /home/lrviz

EXPOSE 8501
HEALTHCHECK --start-period=30s CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8501/_stcore/health', timeout=5)"]
CMD ["lrviz", "--host", "0.0.0.0", "--port", "8501", "--no-browser"]
