"""spark_query.py FOLDER QUERY: prints the rows that Spark gives, in local mode, as JSON."""

import json
import sys

from pyspark.sql import SparkSession

import nccltap

SETTINGS = {
    "spark.master": "local[1]",
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    # The rest only make a small job cheap.
    "spark.sql.shuffle.partitions": "1",
    "spark.sql.adaptive.enabled": "false",
    "spark.sql.codegen.wholeStage": "false",
    "spark.sql.codegen.factoryMode": "NO_CODEGEN",
    "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
}

folder, query = sys.argv[1:]
with SparkSession.builder.config(map=SETTINGS).getOrCreate() as spark:
    for statement in nccltap.sql(folder, "spark"):
        spark.sql(statement)
    print(json.dumps([row.asDict() for row in spark.sql(query).collect()]))
