from gradfit._command import main

raise SystemExit(main())
