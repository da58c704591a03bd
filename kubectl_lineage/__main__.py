from kubectl_lineage.cli.main import main

main()
