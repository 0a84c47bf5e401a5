pool: main
owner: data-platform
timezone: Asia/Shanghai
